// The most that a model file may ask for. Each is far above what real models need.
#pragma once

#include <cstdint>

namespace pumice::formats {

inline constexpr std::int64_t kMostDims = 64;
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 44;  // of one tensor
// Of graphs in graphs, of containers in arguments and results, and of brackets in a formula.
inline constexpr int kMostNesting = 32;
inline constexpr std::uint64_t kMostFormulaBytes = 4096;
inline constexpr std::uint64_t kMostJsonBytes = 512 << 20;
// Values read from the flatbuffers of one file, whose parts may refer to one another many times.
inline constexpr std::uint64_t kMostFlatbufferReads = 1 << 24;

}  // namespace pumice::formats
