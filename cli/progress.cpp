#include "progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "base/stats.h"

namespace pumice::cli {
namespace {

constexpr std::chrono::milliseconds kInterval{100};

// A line only grows, so each covers the last, and no terminal needs to know an escape sequence.
void paint(const std::future<void>& end, const std::string& activity) {
  const Stopwatch watch;
  const std::uint64_t earlier = stats().shader_compiles;
  std::string line;
  do {
    line = fmt::format("\r{}: {:.1f} s", activity, watch.seconds());
    if (const std::uint64_t count = stats().shader_compiles - earlier; count > 0) {
      line += fmt::format(", {} shader{} compiled", count, count == 1 ? "" : "s");
    }
    std::fputs(line.c_str(), stderr);
  } while (end.wait_for(kInterval) == std::future_status::timeout);
  std::fputs(fmt::format("\r{:{}}\r", "", line.size() - 1).c_str(), stderr);
}

}  // namespace

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::fflush(stdout);
  painter_ = std::async(std::launch::async, paint, end_.get_future(), std::move(activity));
}

}  // namespace pumice::cli
