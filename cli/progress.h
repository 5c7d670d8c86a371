// A line on the terminal that says what is taking time.
#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <string>

namespace pumice::cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double microseconds() const { return seconds() * 1e6; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Shows the activity, its time and the shaders that it has compiled, and leaves no trace. It writes
// nothing unless stderr is a terminal.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  // Not a std::jthread, which would make a wheel need the very newest C++ runtime.
  std::future<void> painter_;
  std::promise<void> end_;  // breaking it stops the painter
};

// Returns what `work` returns.
auto with_progress(std::string activity, const auto& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace pumice::cli
