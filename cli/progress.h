// A line on the terminal that says what is taking time.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <thread>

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
  std::jthread painter_;
};

// Returns what `work` returns.
auto with_progress(std::string activity, const auto& work) {
  const Progress progress(std::move(activity));
  return work();
}

}  // namespace pumice::cli
