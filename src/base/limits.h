// The most that a tensor may have. Each is far above what real models need.
#pragma once

#include <cstdint>

namespace pumice {

inline constexpr std::int64_t kMostDims = 64;
// Broadcast ones count too. It leaves room to multiply a size by a stride or a dilation.
inline constexpr std::int64_t kMostElements = std::int64_t{1} << 40;
// That an operator cuts it into, and so the steps of a recurrent layer.
inline constexpr std::int64_t kMostPieces = 1 << 16;

}  // namespace pumice
