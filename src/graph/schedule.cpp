#include "graph/schedule.h"

#include <algorithm>

namespace pumice::graph {
namespace {

// A launch that moves further ahead than this only keeps its result alive for longer.
constexpr int kMostWavesAhead = 3;

}  // namespace

void schedule(kernels::Launches& launches) {
  struct LastWaves {
    int read = -1;
    int written = -1;
  };
  std::vector<LastWaves> last(launches.buffer_bytes.size());
  int latest = 0;
  for (kernels::Launch& launch : launches.list) {
    int& wave = launch.wave = std::max(latest - kMostWavesAhead, 0);
    for (const auto& range : launch.reads) wave = std::max(wave, last[range.buffer].written + 1);
    for (const auto& range : launch.writes) {
      wave = std::max({wave, last[range.buffer].written + 1, last[range.buffer].read + 1});
    }
    for (const auto& range : launch.reads) {
      last[range.buffer].read = std::max(last[range.buffer].read, wave);
    }
    for (const auto& range : launch.writes) last[range.buffer].written = wave;
    latest = std::max(latest, wave);
  }
  if (!std::ranges::is_sorted(launches.list, {}, &kernels::Launch::wave)) {
    std::ranges::stable_sort(launches.list, {}, &kernels::Launch::wave);
  }
}

}  // namespace pumice::graph
