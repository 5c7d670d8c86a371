// pumice selftest
#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "../commands.h"
#include "../device.h"
#include "../progress.h"
#include "../text.h"
#include "base/settings.h"
#include "diagnosis.h"

namespace pumice::cli {
namespace {

// What changes the outcome. The cache's folder is left out, since its path may name the user.
constexpr std::array kSettings{"PUMICE_DEVICE", "PUMICE_DISABLE", "PUMICE_LIMITS", "PUMICE_STORAGE",
                               "PUMICE_VALIDATE"};

Checks choose_checks(const std::vector<std::string>& starts) {
  Checks checks = array_checks();
  checks.append_range(layer_checks());
  const auto names = checks | std::views::transform(&Check::name);
  for (const std::string& start : starts) {
    check(std::ranges::any_of(names, [&](const auto& name) { return name.starts_with(start); }),
          Fault::Value, "no check starts with {:?}: they are {}", start,
          fmt::to_string(fmt::join(names, ", ")));
  }
  std::erase_if(checks, [&](const Check& one) {
    const auto matches = [&](const std::string& start) { return one.name.starts_with(start); };
    return !starts.empty() && std::ranges::none_of(starts, matches);
  });
  return checks;
}

// A path comes back only once it has passed every check.
gpu::FastPaths paths_to_keep_off(const Diagnosis& diagnosis, bool ran_all) {
  gpu::FastPaths off = gpu::failed_paths(diagnosis.last.driver_digest);
  if (ran_all && diagnosis.last.has_passed()) {
    for (const std::string& path : strings_of(diagnosis.last.device.at("features")))
      off.erase(path);
  }
  off.insert_range(diagnosis.blamed);
  return off;
}

std::string system_name() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", &system.sysname[0], &system.release[0], &system.machine[0]);
}

struct Report {
  struct Row {
    std::string name;
    std::string_view status;  // passed, skipped, mended or failed
    std::string problem;
    std::set<std::string> kernels;
    double microseconds;
  };

  json::object device;
  std::vector<std::string> settings{};
  std::vector<Row> rows{};
  gpu::FastPaths off{};
  bool is_recorded = false;
  double microseconds = 0;

  std::int64_t count(std::string_view status) const {
    return std::ranges::count(rows, status, &Row::status);
  }
};

Report::Row row_of(const Diagnosis& diagnosis, const Checks& checks, std::size_t i) {
  const auto& [last, microseconds] = diagnosis.last.results[i];
  const std::optional<Error>& refusal = diagnosis.first.refusal;
  const Finding first =
      refusal ? Finding{.problem = refusal->what()} : diagnosis.first.results[i].finding;
  if (!last.problem.empty())
    return {checks[i].name, "failed", last.problem, last.kernels, microseconds};
  const char* const status = !first.problem.empty() ? "mended"
                             : last.is_skipped      ? "skipped"
                                                    : "passed";
  return {checks[i].name, status, first.problem, first.kernels, microseconds};
}

Report examine(const Options& options) {
  const Stopwatch watch;
  const Checks checks = choose_checks(options.checks);
  const Diagnosis diagnosis = diagnose(options.device, checks);
  Report report{diagnosis.last.device};
  for (const char* name : kSettings) {
    if (!setting(name).empty())
      report.settings.push_back(fmt::format("{}={}", name, setting(name)));
  }
  for (std::size_t i = 0; i < checks.size(); ++i)
    report.rows.push_back(row_of(diagnosis, checks, i));
  report.off = paths_to_keep_off(diagnosis, options.checks.empty());
  report.is_recorded = gpu::record_failed_paths(diagnosis.last.driver_digest, report.off);
  report.microseconds = watch.microseconds();
  return report;
}

json::object to_json(const Report& report) {
  json::array checks;
  for (const auto& [name, status, problem, kernels, microseconds] : report.rows) {
    checks.push_back(json::object{{"name", name},
                                  {"status", status},
                                  {"problem", problem},
                                  {"kernels", json_list(kernels)},
                                  {"time_us", microseconds}});
  }
  return {{"version", PUMICE_VERSION},
          {"system", system_name()},
          {"settings", json_list(report.settings)},
          {"device", report.device},
          {"checks", checks},
          {"turned_off", json_list(report.off)},
          {"recorded", report.is_recorded},
          {"time_us", report.microseconds}};
}

void print(const Report& report) {
  fmt::print("pumice {} on {}\n", PUMICE_VERSION, system_name());
  for (const std::string& line : report.settings) fmt::print("  {}\n", printable(line));
  print_device(report.device);
  Table checks("Checks", "<<><");
  Table problems("Problems", "<<");
  for (const auto& [name, status, problem, kernels, microseconds] : report.rows) {
    checks.add({name, std::string(status), time_text(microseconds),
                fmt::to_string(fmt::join(kernels, ", "))});
    if (!problem.empty()) problems.add({name, problem});
  }
  checks.print();
  if (report.count("mended") + report.count("failed") > 0) problems.print();
  fmt::print("{} passed, {} skipped, {} mended and {} failed, in {}.\n", report.count("passed"),
             report.count("skipped"), report.count("mended"), report.count("failed"),
             time_text(report.microseconds));
  if (report.off.empty() || !report.is_recorded) return;
  fmt::print(
      "Turned off for this GPU and driver: {}.\n"
      "To undo that, pass the whole selftest, or delete the folder selftest in Pumice's cache.\n",
      fmt::join(report.off, ", "));
}

}  // namespace

void selftest(const Options& options) {
  const Report report = examine(options);
  options.json ? print_json(to_json(report)) : print(report);
  check(
      report.is_recorded,
      "cannot keep the outcome in {:?}: name a folder that can be written in PUMICE_CACHE_DIR, or "
      "set PUMICE_DISABLE={}",
      gpu::failed_paths_folder().string(), fmt::to_string(fmt::join(report.off, ",")));
  check(report.count("failed") == 0, "this GPU fails {} of the checks, whatever is turned off",
        report.count("failed"));
}

}  // namespace pumice::cli
