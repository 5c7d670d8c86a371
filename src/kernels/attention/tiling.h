// Chooses an attention kernel and its tiles, from sizes and capabilities alone.
#pragma once

#include <cstdint>
#include <vector>

#include "base/dtype.h"
#include "gpu/capabilities.h"

namespace pumice::kernels {

// The largest head, of keys or of values, whose results fit in a workgroup's registers.
inline constexpr std::int64_t kLargestHead = 512;

// The columns of a block in fragments.glsl.
inline constexpr int kAttentionBlock = 16;

// What a launch computes. Its rows are keys for KeyGradients, and otherwise queries.
enum class AttentionPass : std::uint8_t { Forward, QueryGradients, KeyGradients };

// The queries of all the heads that share one head of keys count together.
struct AttentionSizes {
  std::int64_t batch;  // counting each head of the keys
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t head;
  std::int64_t value;
  DType dtype;
  AttentionPass pass = AttentionPass::Forward;
  int mask_bytes = 0;  // of a register that each element of a mask takes
  bool is_causal = false;
  bool is_cached = false;    // only the GPU knows how many of the columns count
  bool is_decoding = false;  // one new token for each sequence of a cache
  bool has_dropout = false;

  // Whether the columns may be those of a growing cache. Shaders must not then depend on their
  // count.
  bool may_grow() const { return is_cached || rows <= 16; }
};

struct AttentionTiling {
  enum class Kernel : std::uint8_t { Vector, Floats, Matrices };

  Kernel kernel;
  int threads;
  int rows;     // of a workgroup
  int columns;  // in each of its steps
  int lanes;    // the threads across a row
  int chunk;    // elements that a thread loads at once
  int head;     // the sizes, padded
  int value;
  int shared_bytes = 0;
  std::int64_t splits = 1;  // workgroups that divide each row's columns

  int down_columns = 0;  // as in floats.glsl

  gpu::MatrixShape matrix{};  // as in matrices.glsl, like the rest
  int row_blocks = 1;
  int groups = 1;
  int shared_dims = 0;
  bool together = true;
  int stage_bytes = 0;
};

// At least one tiling, from the likeliest to be quickest.
std::vector<AttentionTiling> attention_tilings(const AttentionSizes& sizes,
                                               const gpu::Capabilities& device);

}  // namespace pumice::kernels
