#include "kernels/attention/tiling.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <ranges>
#include <span>

#include "kernels/body.h"

namespace pumice::kernels {
namespace {

using Kernel = AttentionTiling::Kernel;
using Pass = AttentionPass;

constexpr int kFloatBytes = 4;

// The threads that every device allows in a workgroup.
constexpr int kBaseThreads = 128;

constexpr int kMostVectorRows = 4;
constexpr std::int64_t kMostSplits = 64;

int padded(std::int64_t size, int multiple) { return static_cast<int>(round_up(size, multiple)); }

int power_of_two_above(std::int64_t size) {
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(size)));
}

std::int64_t workgroups(const AttentionSizes& sizes, int rows) {
  return sizes.batch * ceil_div(sizes.rows, rows);
}

bool fits(const AttentionTiling& tiling, const gpu::Capabilities& device) {
  return tiling.threads <= device.max_threads && tiling.shared_bytes <= device.shared_bytes;
}

// The dims of a row of totals, over both sides.
int total_dims(Pass pass, const AttentionTiling& tiling) {
  if (pass == Pass::KeyGradients) return tiling.head + tiling.value;
  return pass == Pass::Forward ? tiling.value : tiling.head;
}

AttentionTiling vector_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device,
                              int threads, int rows, int unroll) {
  const int chunk = kVectorBytes / size_of(sizes.dtype);
  const int lanes =
      std::max(4, power_of_two_above(ceil_div(std::max(sizes.head, sizes.value), chunk)));
  const bool shuffles = device.subgroups && lanes <= device.subgroup_size;
  if (!shuffles || device.max_threads < threads) threads = kBaseThreads;
  const int slots = threads / lanes;
  const int teams = shuffles ? threads / device.subgroup_size : slots;
  const int products = shuffles ? 0 : rows * unroll * (threads + 1 + slots);
  return {.kernel = Kernel::Vector,
          .threads = threads,
          .rows = rows,
          .columns = slots * unroll,
          .lanes = lanes,
          .chunk = chunk,
          .head = lanes * chunk,
          .value = lanes * chunk,
          .shared_bytes = (products + rows * teams * (2 + lanes * chunk)) * kFloatBytes +
                          (rows + 2) * lanes * kVectorBytes};
}

// Splits the columns if cores would idle.
std::int64_t count_splits(const AttentionSizes& sizes, const AttentionTiling& tiling,
                          std::int64_t wanted_workgroups, std::int64_t fewest_steps) {
  const std::int64_t steps = ceil_div(sizes.columns, tiling.columns);
  const std::int64_t wanted =
      std::min(wanted_workgroups / workgroups(sizes, tiling.rows), kMostSplits);
  if (sizes.pass != Pass::Forward || steps < fewest_steps || wanted < 2) return 1;
  return ceil_div(steps, ceil_div(steps, wanted));
}

AttentionTiling vector_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  constexpr int kThreads = 256;
  constexpr int kUnroll = 4;
  // A small problem is all latency, so each row gets workgroups of its own, which reread the keys.
  const bool is_small =
      sizes.batch * sizes.rows <= device.cores / 2 && sizes.is_decoding && sizes.columns <= 2048;
  int rows = is_small ? 1 : std::min(power_of_two_above(sizes.rows), kMostVectorRows);
  while (!fits(vector_tiling(sizes, device, kThreads, rows, kUnroll), device)) rows /= 2;
  AttentionTiling tiling = vector_tiling(sizes, device, kThreads, rows, kUnroll);
  // Decoding merges its splits itself. Otherwise they must pay for another launch.
  tiling.splits = count_splits(sizes, tiling, 2L * device.cores, sizes.is_decoding ? 2 : 4);
  return tiling;
}

AttentionTiling float_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device,
                             int thread_rows, int columns, int lanes) {
  const int threads = kBaseThreads;
  const int slice = 4 * lanes;
  AttentionTiling tiling{.kernel = Kernel::Floats,
                         .threads = threads,
                         .rows = threads / lanes * thread_rows,
                         .columns = columns,
                         .lanes = lanes,
                         .chunk = 4,
                         .head = padded(sizes.head, slice),
                         .value = padded(sizes.value, slice)};
  const int widest = std::max(tiling.head, tiling.value);
  tiling.down_columns = std::max(4, columns * slice / power_of_two_above(widest));
  const int left = tiling.rows * (std::max(lanes, columns / 4) + 1);
  const int right =
      std::max(columns * (lanes + 1), padded(tiling.down_columns * widest / 4, threads));
  const bool shuffles = device.subgroups && lanes <= device.subgroup_size;
  tiling.shared_bytes = (4 * (left + right) + (shuffles ? 0 : tiling.rows * lanes)) * kFloatBytes;
  return tiling;
}

AttentionTiling float_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device) {
  constexpr int kMostTotals = 64;  // registers of a thread
  constexpr int kLanes = 8;
  const bool is_short = !sizes.may_grow() && sizes.columns <= 96;
  for (const int thread_rows : {4, 2, 1}) {
    for (const int columns : {is_short ? 32 : 64, 32}) {
      const AttentionTiling tiling = float_tiling(sizes, device, thread_rows, columns, kLanes);
      const bool fills =
          workgroups(sizes, tiling.rows) >= device.cores && tiling.rows < 2 * sizes.rows;
      const int totals = thread_rows * total_dims(sizes.pass, tiling) / tiling.lanes;
      if (fits(tiling, device) && totals <= kMostTotals && (fills || thread_rows == 1)) {
        return tiling;
      }
    }
  }
  return float_tiling(sizes, device, 1, 32, kLanes);
}

constexpr int kBlock = kAttentionBlock;
constexpr int kBlockLanes = 4;

// The largest shape that tiles a block, whose rows the lanes of a subgroup can divide.
std::optional<gpu::MatrixShape> find_matrix(DType dtype, const gpu::Capabilities& device) {
  const auto tiles = [](int size) { return size == kBlock || size == kBlock / 2; };
  const auto volume = [](const gpu::MatrixShape& shape) { return shape.m * shape.n * shape.k; };
  std::optional<gpu::MatrixShape> best;
  for (const gpu::MatrixShape& shape : device.cooperative_matrices) {
    const bool suits = shape.operand == dtype && tiles(shape.m) && tiles(shape.n) &&
                       tiles(shape.k) && device.subgroup_size >= kBlockLanes &&
                       shape.m * kBlockLanes % device.subgroup_size == 0;
    if (suits && (!best || volume(shape) > volume(*best))) best = shape;
  }
  return best;
}

// How a workgroup's subgroups divide a step, and how many blocks each has down and across.
struct Blocks {
  int row_groups;
  int column_groups;
  int rows;
  int columns;
  bool together = true;
  int shared_dims = 0;
};

AttentionTiling matrix_tiling(const AttentionSizes& sizes, const gpu::Capabilities& device,
                              const gpu::MatrixShape& matrix, const Blocks& blocks) {
  const int subgroups = blocks.row_groups * blocks.column_groups;
  AttentionTiling tiling{.kernel = Kernel::Matrices,
                         .threads = subgroups * device.subgroup_size,
                         .rows = blocks.row_groups * blocks.rows * matrix.m,
                         .columns = blocks.column_groups * blocks.columns * kBlock,
                         .lanes = kBlockLanes,
                         .chunk = kVectorBytes / size_of(sizes.dtype),
                         .head = padded(sizes.head, kBlock),
                         .value = padded(sizes.value, kBlock),
                         .matrix = matrix,
                         .row_blocks = blocks.rows,
                         .groups = blocks.column_groups,
                         .shared_dims = blocks.shared_dims,
                         .together = blocks.together};
  const auto pitch = [&](int dims) { return dims * size_of(sizes.dtype) + kVectorBytes; };
  const bool is_forward = sizes.pass == Pass::Forward;
  const int staying =
      blocks.shared_dims > 0 ? (is_forward ? 1 : 2) * tiling.rows * pitch(blocks.shared_dims) : 0;
  const int widest_own = is_forward ? tiling.head : std::max(tiling.head, tiling.value);
  const int held = tiling.rows * pitch(widest_own - blocks.shared_dims);
  const int step = tiling.columns * (pitch(tiling.head) + pitch(tiling.value));
  const int results = tiling.groups * tiling.rows * (tiling.value * kFloatBytes + kVectorBytes);
  tiling.stage_bytes = std::max(staying + std::max(held, step), tiling.groups > 1 ? results : 0);
  const int exchange = device.quad_matrices ? 0 : subgroups * matrix.m * kBlock * kFloatBytes;
  tiling.shared_bytes = tiling.stage_bytes + exchange;
  return tiling;
}

// A thread's registers for own rows, totals, scores, the mask and what it fetches ahead.
int registers(const AttentionSizes& sizes, const AttentionTiling& tiling) {
  const bool is_forward = sizes.pass == Pass::Forward;
  const int own = is_forward ? tiling.head - tiling.shared_dims
                             : tiling.head + tiling.value - 2 * tiling.shared_dims;
  const int per_row = tiling.groups * (own / 2 + total_dims(sizes.pass, tiling)) +
                      tiling.columns * ((is_forward ? 4 : 8) + sizes.mask_bytes) / kFloatBytes;
  const int ahead =
      tiling.together ? tiling.head + tiling.value : std::max(tiling.head, tiling.value);
  return (tiling.rows * per_row + tiling.columns * ahead / 2) / tiling.threads;
}

// Keeps as few of the own dims in shared memory as will leave the rest in registers.
std::optional<AttentionTiling> fitted(const AttentionSizes& sizes, const gpu::Capabilities& device,
                                      const gpu::MatrixShape& matrix, Blocks blocks) {
  constexpr int kMostRegisters = 196;
  constexpr int kMostBlocks = 16;  // across a subgroup's rows, for REPEAT
  if (blocks.rows * ceil_div(std::max(sizes.head, sizes.value), kBlock) > kMostBlocks)
    return std::nullopt;
  for (; blocks.shared_dims <= padded(std::min(sizes.head, sizes.value), kBlock);
       blocks.shared_dims += kBlock) {
    const AttentionTiling tiling = matrix_tiling(sizes, device, matrix, blocks);
    if (registers(sizes, tiling) <= kMostRegisters && fits(tiling, device)) return tiling;
  }
  return std::nullopt;
}

// Microseconds, from a fit to one GPU's times. Only their order matters.
double estimate(const AttentionSizes& sizes, const gpu::Capabilities& device, const Blocks& blocks,
                const AttentionTiling& tiling) {
  constexpr double kPerProduct = 0.0107;
  constexpr double kPerStep = 0.1;
  constexpr double kPerWorkgroup = 0.7;
  constexpr double kMerge = 3.5;
  constexpr double kMergedPerMicrosecond = 3e5;
  // A subgroup that has one of a core's four schedulers to itself mostly waits.
  constexpr double kLeastLoad = 1.5;

  const double dims = (tiling.head + tiling.value + 2.0 * kBlock) / kBlock;
  const double reads = (0.25 + 1.0 / blocks.row_groups) * (tiling.shared_dims > 0 ? 1.5 : 1);
  const double step = kPerStep + kPerProduct * blocks.columns * dims * (blocks.rows + reads);
  const std::int64_t turns = ceil_div(workgroups(sizes, tiling.rows) * tiling.splits, device.cores);
  const double load = static_cast<double>(turns) * blocks.row_groups * blocks.column_groups / 4;
  double steps = static_cast<double>(ceil_div(sizes.columns, tiling.columns * tiling.splits));
  if (sizes.is_causal && !sizes.is_cached && turns > 1)
    steps = (steps + 1.0 * tiling.rows / tiling.columns) / 2;
  const double partials =
      static_cast<double>(sizes.batch * sizes.rows * tiling.value * tiling.splits);
  return std::max(load, kLeastLoad) * (steps * step + kPerWorkgroup * blocks.rows) +
         (tiling.splits > 1 ? kMerge + partials / kMergedPerMicrosecond : 0);
}

std::span<const Blocks> choices(Pass pass, const gpu::Capabilities& device) {
  static constexpr Blocks kForward[] = {
      {4, 1, 2, 4, false}, {4, 1, 2, 2, false}, {4, 1, 1, 4, false}, {4, 1, 1, 2, false},
      {4, 1, 1, 1, false}, {4, 2, 1, 4},        {2, 4, 1, 2},        {2, 2, 1, 2},
      {1, 4, 1, 2},        {1, 4, 1, 1},        {1, 2, 1, 1}};
  static constexpr Blocks kBackward[] = {{4, 1, 1, 4}, {4, 1, 1, 2}, {4, 1, 1, 1}, {2, 1, 1, 1}};
  // Modest ones for devices on which none has been timed.
  static constexpr Blocks kPortable[] = {{4, 1, 1, 2}, {4, 1, 1, 1}, {1, 4, 1, 1}};
  if (!device.quad_matrices) return std::span(kPortable).first(pass == Pass::Forward ? 3 : 2);
  return pass == Pass::Forward ? std::span<const Blocks>(kForward) : kBackward;
}

// Each choice that fits, with its best number of splits.
std::vector<AttentionTiling> matrix_tilings(const AttentionSizes& sizes,
                                            const gpu::Capabilities& device) {
  constexpr std::int64_t kUsualCache = 512;
  const std::optional<gpu::MatrixShape> matrix = find_matrix(sizes.dtype, device);
  if (!matrix) return {};
  AttentionSizes usual = sizes;
  if (sizes.may_grow()) usual.columns = kUsualCache;
  const bool may_split = sizes.pass == Pass::Forward && !sizes.may_grow();

  std::multimap<double, AttentionTiling> by_time;
  for (const Blocks& blocks : choices(sizes.pass, device)) {
    std::optional<AttentionTiling> best = fitted(sizes, device, *matrix, blocks);
    if (!best) continue;
    double least = estimate(usual, device, blocks, *best);
    for (AttentionTiling split = *best; may_split && split.splits < kMostSplits;) {
      split.splits = std::min(split.splits + 1 + split.splits / 4, kMostSplits);
      const double time = estimate(usual, device, blocks, split);
      if (time < least) best = split, least = time;
    }
    if (sizes.may_grow()) {
      best->splits =
          count_splits(sizes, *best, 2L * device.cores, 2 * kUsualCache / best->columns + 1);
    }
    by_time.emplace(least, *best);
  }
  const auto tilings = std::views::values(by_time);
  return {tilings.begin(), tilings.end()};
}

}  // namespace

std::vector<AttentionTiling> attention_tilings(const AttentionSizes& sizes,
                                               const gpu::Capabilities& device) {
  std::vector<AttentionTiling> tilings = matrix_tilings(sizes, device);
  // A tile of floats has at least 16 rows, and computes them all.
  const int most_rows = (tilings.empty() ? 2 : 1) * kMostVectorRows;
  const bool has_few_rows = sizes.pass == Pass::Forward && sizes.rows <= most_rows;
  if (sizes.is_decoding || (has_few_rows && !sizes.has_dropout))
    return {vector_tiling(sizes, device)};
  if (!tilings.empty()) return tilings;
  AttentionTiling tiling = float_tiling(sizes, device);
  tiling.splits = count_splits(sizes, tiling, 4L * device.cores, 4);
  return {tiling};
}

}  // namespace pumice::kernels
