// The most that a model file may ask for. Each is far above what real models need.
#pragma once

#include <cstdint>

#include "base/limits.h"

namespace pumice::formats {

inline constexpr std::size_t kMostPorts = 1 << 16;   // inputs of one method, or its outputs
inline constexpr std::size_t kMostNameBytes = 1024;  // of one of them, with its containers' keys
// Of graphs in graphs, of containers in arguments and results, and of brackets in a formula.
inline constexpr int kMostNesting = 32;
inline constexpr std::uint64_t kMostFormulaBytes = 4096;
inline constexpr std::uint64_t kMostJsonBytes = 512 << 20;
// Values read from the flatbuffers of one file, whose parts may refer to one another many times.
inline constexpr std::uint64_t kMostFlatbufferReads = 1 << 24;

}  // namespace pumice::formats
