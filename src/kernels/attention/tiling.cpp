#include "kernels/attention/tiling.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/body.h"

namespace pumice::kernels {
namespace {

using Kernel = AttentionTiling::Kernel;

constexpr int kFloatBytes = 4;

// The threads that every device allows in a workgroup.
constexpr int kBaseThreads = 128;

int padded(std::int64_t size, int multiple) { return static_cast<int>(round_up(size, multiple)); }

int power_of_two_above(std::int64_t size) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(size)));
}

std::int64_t workgroups(const AttentionSizes& sizes, int rows) {
  return sizes.batch * ceil_div(sizes.rows, rows);
}

AttentionTiling vector_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  const int chunk = kVectorBytes / size_of(sizes.dtype);
  const int lanes =
      std::max(4, power_of_two_above(ceil_div(std::max(sizes.head, sizes.value), chunk)));
  const bool shuffles = device.subgroups && lanes <= device.subgroup_size;
  int threads = shuffles && device.max_threads >= 256 ? 256 : kBaseThreads;
  int rows = std::min(power_of_two_above(sizes.rows), 4);
  int unroll = 4;
  const int slots = threads / lanes;
  const int products = shuffles ? 0 : rows * unroll * (threads + 1 + slots);
  return {.kernel = Kernel::Vector,
          .threads = threads,
          .rows = rows,
          .keys = slots * unroll,
          .chunk = chunk,
          .head = lanes * chunk,
          .value = lanes * chunk,
          .shared_bytes = (products + 2 * slots + threads * chunk) * kFloatBytes,
          .lanes = lanes};
}

AttentionTiling tiled_tiling(const AttentionSizes& sizes, int lanes, int thread_rows, int keys) {
  int threads = kBaseThreads;
  const int rows = threads / lanes * thread_rows;
  const int quads = rows * (std::max(lanes, keys / 4) + 1) + keys * (lanes + 1);
  return {.kernel = Kernel::Tiled,
          .threads = threads,
          .rows = rows,
          .keys = keys,
          .chunk = 4,
          .head = padded(sizes.head, 4 * lanes),
          .value = padded(sizes.value, 4 * lanes),
          .shared_bytes = (4 * quads + rows * lanes) * kFloatBytes,
          .lanes = lanes};
}

AttentionTiling tiled_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  constexpr int kMostTotals = 64;  // registers of a thread
  for (const int thread_rows : {4, 2, 1}) {
    for (const int keys : {64, 32}) {
      const AttentionTiling tiling = tiled_tiling(sizes, 8, thread_rows, keys);
      const bool fills =
          workgroups(sizes, tiling.rows) >= device.cores && tiling.rows < 2 * sizes.rows;
      const bool fits = tiling.shared_bytes <= device.shared_bytes &&
                        thread_rows * tiling.value / tiling.lanes <= kMostTotals;
      if (fits && (fills || thread_rows == 1)) return tiling;
    }
  }
  return tiled_tiling(sizes, 8, 1, 32);
}

// A shape whose rows are whole chunks, and whose sums tile its left operand.
std::optional<gpu::MatrixShape> find_matrix(DType dtype, const gpu::Capabilities& device) {
  std::optional<gpu::MatrixShape> best;
  for (const gpu::MatrixShape& shape : device.cooperative_matrices) {
    if (shape.operand != dtype || shape.n % 8 != 0 || shape.k % shape.n != 0) continue;
    // Narrow sums hold fewer copies of each row's top and sum.
    if (!best || shape.k > best->k || (shape.k == best->k && shape.n < best->n)) best = shape;
  }
  return best;
}

// How a workgroup's subgroups divide a step, and how many matrices each has down and across.
struct Blocks {
  int row_groups;
  int key_groups;
  int rows;
  int keys;
};

AttentionTiling matrix_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device,
                              const gpu::MatrixShape& matrix, Blocks blocks) {
  const int subgroups = blocks.row_groups * blocks.key_groups;
  AttentionTiling tiling{.kernel = Kernel::Matrix,
                         .threads = subgroups * device.subgroup_size,
                         .rows = blocks.row_groups * blocks.rows * matrix.m,
                         .keys = blocks.key_groups * blocks.keys * matrix.k,
                         .chunk = 8,
                         .head = padded(sizes.head, matrix.k),
                         .value = padded(sizes.value, matrix.k),
                         .matrix = matrix,
                         .key_groups = blocks.key_groups};
  const auto pitch = [](int size) { return 2 * size + kVectorBytes; };
  const auto pass_bytes = [&] {
    return subgroups * matrix.m * ((tiling.pass + 2 * matrix.n) * kFloatBytes + kVectorBytes);
  };
  const int mask = sizes.mask_bytes == 0 ? 0 : pitch(tiling.keys * sizes.mask_bytes / 2);
  const int step = tiling.keys * (pitch(tiling.head) + pitch(tiling.value)) + tiling.rows * mask;
  const int operands = std::max(tiling.rows * pitch(tiling.head), step);
  tiling.pass = tiling.value;
  while (tiling.pass > matrix.n && (tiling.value % tiling.pass != 0 || pass_bytes() > operands)) {
    tiling.pass -= matrix.n;
  }
  tiling.stage_bytes = std::max(operands, pass_bytes());
  tiling.shared_bytes = tiling.stage_bytes + subgroups * matrix.m * matrix.k * kFloatBytes;
  return tiling;
}

// A thread's registers for queries, scores, totals and the next step's keys and values.
int registers(const AttentionSizes& sizes, const AttentionTiling& tiling) {
  const int per_row = tiling.key_groups * (tiling.head / 2 + tiling.value) + tiling.keys +
                      tiling.keys * sizes.mask_bytes / kFloatBytes;
  return (tiling.rows * per_row + tiling.keys * (tiling.head + tiling.value) / 2) / tiling.threads;
}

std::optional<AttentionTiling> matrix_tiling(const AttentionSizes& sizes,
                                             const gpu::Capabilities& device) {
  constexpr int kMostRegisters = 228;
  // From the most reuse of each key to the most workgroups.
  constexpr Blocks kChoices[] = {{4, 1, 2, 4}, {8, 1, 1, 4}, {4, 1, 1, 4},
                                 {4, 1, 1, 2}, {4, 1, 1, 1}, {2, 2, 1, 4},
                                 {2, 2, 1, 2}, {1, 4, 1, 2}, {1, 4, 1, 1}};
  const std::optional<gpu::MatrixShape> matrix = find_matrix(sizes.dtype, device);
  if (!matrix) return std::nullopt;
  std::optional<AttentionTiling> best;
  for (const Blocks& blocks : kChoices) {
    const AttentionTiling tiling = matrix_tiling(sizes, device, *matrix, blocks);
    if (tiling.threads > device.max_threads || tiling.shared_bytes > device.shared_bytes ||
        registers(sizes, tiling) > kMostRegisters || (best && best->rows == tiling.rows)) {
      continue;
    }
    best = tiling;
    if (workgroups(sizes, tiling.rows) >= device.cores && tiling.rows < 2 * sizes.rows) break;
  }
  return best;
}

// Splits the keys if most cores would idle, and for longer than a launch to merge them takes.
void split_keys(const AttentionSizes& sizes, const gpu::Capabilities& device,
                AttentionTiling& tiling) {
  constexpr std::int64_t kFewestSteps = 6;
  const std::int64_t steps = ceil_div(sizes.keys, tiling.keys);
  std::int64_t wanted = 2 * device.cores / workgroups(sizes, tiling.rows);
  if (steps < kFewestSteps || wanted < 2) wanted = 1;
  tiling.split_keys = ceil_div(steps, wanted) * tiling.keys;
  tiling.splits = ceil_div(sizes.keys, tiling.split_keys);
}

AttentionTiling choose_kernel(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  constexpr std::int64_t kMostVectorRows = 4;
  if (sizes.rows <= kMostVectorRows) return vector_tiling(sizes, device);
  if (std::optional<AttentionTiling> tiling = matrix_tiling(sizes, device)) return *tiling;
  return tiled_tiling(sizes, device);
}

}  // namespace

AttentionTiling choose_attention(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  AttentionTiling tiling = choose_kernel(sizes, device);
  split_keys(sizes, device, tiling);
  return tiling;
}

}  // namespace pumice::kernels
