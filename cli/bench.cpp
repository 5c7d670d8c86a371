// pumice bench
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ostream>

#include "base/error.h"
#include "base/settings.h"
#include "commands.h"
#include "device.h"
#include "draft.h"
#include "inputs.h"
#include "launches.h"
#include "progress.h"
#include "text.h"
#include "timing.h"

namespace pumice::cli {
namespace {

using formats::Model;
using Launches = std::vector<Launch>;

constexpr int kProfiledCalls = 5;

// In microseconds.
struct Timings {
  double load;
  double first_call;
  std::vector<double> calls;  // ascending
  Launches launches;          // of one call, in order
};

double total_us(const Launches& launches) {
  return std::transform_reduce(launches.begin(), launches.end(), 0.0, std::plus(),
                               std::mem_fn(&Launch::duration_us));
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double gigabytes_per_second(const Launch& launch) {
  return ratio(static_cast<double>(launch.bytes) / 1e3, launch.duration_us);
}

// One whole call, the median one, since the launches may differ from call to call.
Launches profile(const Model& model, Views inputs, bool is_required) {
  // Only a recording holds timestamps.
  if (is_disabled("replay") && !is_required) return {};
  const Progress progress("Timing launches");
  std::vector<Launches> calls(kProfiledCalls);
  try {
    for (Launches& call : calls) call = model.report(inputs, true).launches;
  } catch (const Error& error) {
    // The model has run, so what is unsupported is the GPU's timestamps.
    if (is_required || error.fault() != Fault::Unsupported) throw;
  }
  std::ranges::sort(calls, {}, total_us);
  return calls[calls.size() / 2];
}

// Positions in `launches`.
std::vector<std::size_t> slowest_first(const Launches& launches) {
  std::vector<std::size_t> order(launches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto i) { return std::pair(-launches[i].duration_us, i); });
  return order;
}

// Chrome's trace events, which Perfetto opens.
json::object to_trace(const Launches& launches, const std::string& device,
                      const std::string& model) {
  const auto event = [](std::string_view name, const char* phase, json::object arguments) {
    return json::object{
        {"name", name}, {"ph", phase}, {"pid", 1}, {"tid", 1}, {"args", std::move(arguments)}};
  };
  json::array events;
  events.push_back(event("process_name", "M", {{"name", device}}));
  events.push_back(event("thread_name", "M", {{"name", model}}));
  for (const Launch& launch : launches) {
    json::object slice =
        event(launch.ops.empty() ? launch.kernel : ops_text(launch), "X", to_json(launch));
    slice["cat"] = launch.kernel;
    slice["ts"] = launch.start_us;
    slice["dur"] = launch.duration_us;
    events.push_back(std::move(slice));
  }
  return {{"traceEvents", events}, {"displayTimeUnit", "ns"}};
}

json::object to_json(const Model& model, const Inputs& inputs, const Timings& timings) {
  json::array given;
  for (const formats::HostArray& array : inputs.arrays) {
    given.push_back(json::object{{"name", model.inputs()[given.size()].name},
                                 {"dtype", format_as(array.dtype)},
                                 {"shape", json_list(array.sizes)}});
  }
  const double total = total_us(timings.launches);
  json::array launches;
  for (const std::size_t i : slowest_first(timings.launches)) {
    const Launch& launch = timings.launches[i];
    json::object entry = cli::to_json(launch);
    entry["index"] = i;
    entry["duration_us"] = launch.duration_us;
    entry["share"] = ratio(launch.duration_us, total);
    entry["gb_per_s"] = gigabytes_per_second(launch);
    launches.push_back(std::move(entry));
  }
  return {{"device", info_of(model.device()).name},
          {"inputs", given},
          {"load_us", timings.load},
          {"first_call_us", timings.first_call},
          {"calls", timings.calls.size()},
          {"min_us", timings.calls.front()},
          {"p10_us", quantile(timings.calls, 0.1)},
          {"median_us", quantile(timings.calls, 0.5)},
          {"p90_us", quantile(timings.calls, 0.9)},
          {"max_us", timings.calls.back()},
          {"launches_us", total},
          {"launches", launches}};
}

void print_launches(const Launches& launches, std::size_t top) {
  const double total = total_us(launches);
  const auto share = [&](double us) { return fmt::format("{:.1f}%", 100 * ratio(us, total)); };
  Table table(fmt::format("Launches: {}, {} on the GPU when timed one by one", launches.size(),
                          time_text(total)),
              ">>>><<");
  table.add({"#", "time", "share", "GB/s", "kernel", "ops"});
  std::vector<std::size_t> order = slowest_first(launches);
  if (top > 0 && top < order.size()) order.resize(top);
  double rest = total;
  for (const std::size_t i : order) {
    const Launch& launch = launches[i];
    table.add({fmt::to_string(i), time_text(launch.duration_us), share(launch.duration_us),
               fmt::format("{:.1f}", gigabytes_per_second(launch)), launch.kernel,
               ops_text(launch)});
    rest -= launch.duration_us;
  }
  if (const std::size_t hidden = launches.size() - order.size(); hidden > 0) {
    table.add({"", time_text(rest), share(rest), "", fmt::format("{} more", hidden),
               "--top 0 shows all"});
  }
  table.print();
}

void print(const Model& model, const Inputs& inputs, const Timings& timings, std::size_t top) {
  Table given("Inputs", "<<");
  for (std::size_t i = 0; const formats::HostArray& array : inputs.arrays) {
    given.add({model.inputs()[i++].name, fmt::format("{}{}", array.dtype, array.sizes)});
  }
  given.print();

  const auto range = [&](double low, double high) {
    return fmt::format("{} to {}", time_text(quantile(timings.calls, low)),
                       time_text(quantile(timings.calls, high)));
  };
  Table times(fmt::format("Time on {}", info_of(model.device()).name), "<<");
  times.add({"load", time_text(timings.load)});
  times.add({"first call", time_text(timings.first_call)});
  times.add({"median", fmt::format("{} over {} calls, from host memory to host memory",
                                   time_text(quantile(timings.calls, 0.5)), timings.calls.size())});
  times.add({"10% to 90%", range(0.1, 0.9)});
  times.add({"all", range(0, 1)});
  times.print();
  if (!timings.launches.empty()) print_launches(timings.launches, top);
}

}  // namespace

void bench(const Options& options) {
  Timings timings{};
  const Model model = with_progress("Loading", [&] {
    gpu::Device& device = open_device(options.device);
    const Stopwatch watch;
    Model loaded = load_model(options, device);
    device.stream().synchronize();
    timings.load = watch.microseconds();
    return loaded;
  });
  const Inputs inputs =
      with_progress("Preparing inputs", [&] { return read_or_make_up_inputs(model, options); });
  const bool is_traced = !options.trace.empty();
  if (is_traced) check_replaceable(options.trace, inputs.files);

  const auto views = inputs.views();
  timings.first_call = with_progress("First call", [&] { return time_call(model, views); });
  timings.calls = time_calls(model, views, options);
  timings.launches = profile(model, views, is_traced);

  if (is_traced) {
    const Draft draft(options.trace);
    draft.write([&](std::ostream& out) {
      out << json_text(to_trace(timings.launches, info_of(model.device()).name,
                                options.model.filename().string()));
    });
    draft.commit();
  }
  if (options.json) return print_json(to_json(model, inputs, timings));
  print(model, inputs, timings, options.top);
}

}  // namespace pumice::cli
