#include "round.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "../device.h"
#include "../progress.h"
#include "base/settings.h"
#include "child.h"

namespace pumice::cli {
namespace {

// For opening the device or for one check, either of which should take a second or so.
constexpr std::chrono::seconds kPatience{60};
// A driver for the CPU can spend half a minute of it on one shader.
constexpr std::chrono::seconds kSoftwarePatience{600};

void disable(const std::string& names) { setenv("PUMICE_DISABLE", names.c_str(), 1); }

Finding attempt(const Check& check, gpu::Device& device, const std::string& disabled) try {
  Trial trial;
  check.write(trial);
  // With no weights it stands for eager mode, whose kernels take their sizes as push constants.
  disable(trial.has_weights() ? disabled : disabled + ",baking,replay");
  return with_progress("Checking " + check.name, [&] { return trial.run(device); });
} catch (const std::exception& error) {
  return {.problem = error.what()};
}

// The child's side: a message about the device, and then one for each check.
void report(const std::string& choice, const gpu::FastPaths& hidden, std::span<const Check> checks,
            const Child::Send& send) try {
  const std::string names = fmt::format("{},{}", setting("PUMICE_DISABLE"), fmt::join(hidden, ","));
  disable(names);
  gpu::try_every_path();
  Child::set_deadline(kPatience);
  gpu::Device& device = open_device(choice);
  send({{"device", to_json(device)}, {"digest", gpu::driver_digest(device)}});
  for (const Check& check : checks) {
    Child::set_deadline(info_of(device).software ? kSoftwarePatience : kPatience);
    const Finding finding = attempt(check, device, names);
    send({{"problem", finding.problem},
          {"kernels", json_list(finding.kernels)},
          {"skipped", finding.is_skipped}});
  }
} catch (const Error& error) {
  send({{"refusal", error.what()}, {"fault", static_cast<int>(error.fault())}});
}

bool hear_of_device(Child& child, Round& round) {
  const auto message = child.receive();
  if (!message) {
    round.refusal.emplace(Fault::Device, "the device did not open: " + message.error());
  } else if (const json::value* refusal = message->if_contains("refusal")) {
    round.refusal.emplace(static_cast<Fault>(message->at("fault").as_int64()),
                          std::string(refusal->as_string()));
  } else {
    round.device = message->at("device").as_object();
    round.driver_digest = message->at("digest").to_number<std::uint64_t>();
  }
  return !round.refusal;
}

Finding hear_of_check(Child& child) {
  const auto message = child.receive();
  if (!message) return {.problem = message.error()};
  return {.problem = std::string(message->at("problem").as_string()),
          .kernels = strings_of(message->at("kernels")) | std::ranges::to<std::set>(),
          .is_skipped = message->at("skipped").as_bool()};
}

}  // namespace

bool Round::has_passed() const {
  return !refusal && std::ranges::all_of(results, [](const Result& result) {
    return result.finding.problem.empty();
  });
}

Round run_round(const std::string& device, const gpu::FastPaths& hidden,
                std::span<const Check> checks, Until until) {
  Round round;
  // A failure may have lost the device or damaged memory, so the rest get a new process.
  while (round.results.size() < checks.size() && (until == Until::End || round.has_passed())) {
    const std::span rest = checks.subspan(round.results.size());
    Child child([&](const Child::Send& send) { report(device, hidden, rest, send); });
    if (!hear_of_device(child, round)) return {.refusal = round.refusal};
    do {
      const Stopwatch watch;
      round.results.push_back({hear_of_check(child), watch.microseconds()});
    } while (round.results.size() < checks.size() && round.results.back().finding.problem.empty());
  }
  return round;
}

}  // namespace pumice::cli
