// Process-wide counters, which pumice.stats() reports.
#pragma once

#include <atomic>
#include <cstdint>

namespace pumice {

struct Stats {
  std::atomic<std::uint64_t> dispatches;
  std::atomic<std::uint64_t> barriers;
  std::atomic<std::uint64_t> submits;
  std::atomic<std::uint64_t>
      shader_compiles;  // pipelines built, from source or from the disk cache
  std::atomic<std::uint64_t> plans;
  std::atomic<std::uint64_t> cpu_fallbacks;
};

Stats& stats();

}  // namespace pumice
