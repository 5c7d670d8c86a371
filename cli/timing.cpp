#include "timing.h"

#include <algorithm>
#include <cmath>

#include "progress.h"

namespace pumice::cli {
namespace {

constexpr std::size_t kLeastCalls = 5;

}  // namespace

double time_call(const formats::Model& model, Views inputs) {
  const Stopwatch watch;
  model.run(inputs);
  return watch.microseconds();
}

std::vector<double> time_calls(const formats::Model& model, Views inputs, const Options& options) {
  with_progress("Warming up", [&] {
    for (const Stopwatch watch; watch.seconds() < options.warmup_seconds;) model.run(inputs);
  });
  const Progress progress("Timing");
  std::vector<double> calls;
  for (const Stopwatch watch; calls.size() < kLeastCalls || watch.seconds() < options.seconds;) {
    calls.push_back(time_call(model, inputs));
  }
  std::ranges::sort(calls);
  return calls;
}

double quantile(const std::vector<double>& values, double fraction) {
  const double at = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(at);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], at - below);
}

}  // namespace pumice::cli
