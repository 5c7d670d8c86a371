// Chooses an attention kernel and its tiles, from sizes and capabilities alone.
#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "gpu/capabilities.h"

namespace pumice::kernels {

// The largest head, of keys or of values, whose results fit in a workgroup's registers.
inline constexpr std::int64_t kLargestHead = 512;

struct AttentionSizes {
  std::int64_t batch;  // counting each head of the keys
  std::int64_t rows;   // the queries of all the heads that share one head of keys
  std::int64_t keys;
  std::int64_t head;
  std::int64_t value;
  DType dtype;
  int mask_bytes = 0;  // of an element, if there is a mask
};

// Apart from the splits, a tiling does not depend on the count of keys, so a growing cache keeps
// its shaders.
struct AttentionTiling {
  enum class Kernel : std::uint8_t { Vector, Tiled, Matrix };

  Kernel kernel;
  int threads;
  int rows;   // of a workgroup
  int keys;   // in each of its steps
  int chunk;  // elements that a thread loads at once
  int head;   // the sizes, padded
  int value;
  int shared_bytes = 0;

  int lanes = 0;  // Vector and Tiled: the threads across a row

  gpu::MatrixShape matrix{};  // Matrix, like the rest
  int key_groups = 1;         // subgroups across a step's keys
  int pass = 0;               // dims of the result that leave through shared memory at once
  int stage_bytes = 0;

  std::int64_t split_keys = 0;  // the keys of each workgroup
  std::int64_t splits = 1;
};

AttentionTiling choose_attention(const AttentionSizes& sizes, const gpu::Capabilities& device);

}  // namespace pumice::kernels
