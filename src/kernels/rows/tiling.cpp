#include "kernels/rows/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "kernels/accessor.h"

namespace pumice::kernels::rows {
namespace {

constexpr int kThreads = 256;
constexpr int kMostThreads = 1024;
// What one thread has in flight, in registers and in elements.
constexpr int kMostRegisters = 48;
constexpr int kMostElements = 32;
constexpr int kMostLoads = 16;
// Neighbouring threads read at least this much side by side, where the layout allows.
constexpr int kRunBytes = 64;
constexpr int kRunThreads = 16;
constexpr int kAcrossRuns = 2;
constexpr int kMostRowWidth = 4;
// Fewer threads than this leave a core waiting on memory.
constexpr int kThreadsPerCore = 1024;
constexpr int kSplitPerCore = 2048;
// A further launch costs about as much as this many rounds.
constexpr int kRoundsPerLaunch = 4;
// Bounds the length of a thread's running sum, and with it the rounding error.
constexpr std::int64_t kMostRounds = 128;

std::int64_t power_above(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

// What the program reads along its columns.
std::vector<Operand> streamed_operands(const Program& program) {
  std::vector<Operand> streamed;
  const std::vector<bool> used = program.elements().used_operands();
  for (std::size_t i = 0; i < used.size(); ++i) {
    const Operand& operand = program.body.operands[i];
    const bool varies = program.moves_along_columns(operand) || !operand.lookups.empty();
    if (used[i] && operand.kind == Operand::Kind::Memory && varies) streamed.push_back(operand);
  }
  return streamed;
}

// The operand whose layout the threads follow: the one with the most bytes.
Operand leading_operand(const Program& program, std::vector<Operand> candidates) {
  const Body& body = program.body;
  for (const Store& store : program.element_stores()) candidates.push_back(store.target);
  if (candidates.empty()) {
    return {Operand::Kind::Number, DType::Float32, 0, Strides(body.rank(), 0)};
  }
  return std::ranges::max(candidates, {}, [&](const Operand& operand) {
    std::int64_t bytes = size_of(operand.dtype);
    for (std::int64_t dim = 0; dim < body.rank(); ++dim) {
      if (operand.strides[dim] != 0) bytes *= body.sizes[dim];
    }
    return bytes;
  });
}

// How far a step along a dim leads. A dim that leads nowhere is best walked last.
std::int64_t distance(const Body& body, const Operand& operand, std::int64_t dim) {
  const bool moves = body.sizes[dim] > 1 && operand.strides[dim] != 0;
  return moves ? std::abs(operand.strides[dim]) : std::numeric_limits<std::int64_t>::max();
}

Dims in_memory_order(const Body& body, const Operand& operand, std::int64_t logical) {
  Dims dims = body.dims_of({logical});
  std::ranges::sort(
      dims, {}, [&](std::int64_t dim) { return std::pair(-distance(body, operand, dim), dim); });
  return dims;
}

class Tiler {
 public:
  Tiler(const Program& program, const gpu::Capabilities& capabilities)
      : program_(program),
        body_(program.body),
        capabilities_(capabilities),
        streamed_(streamed_operands(program)),
        leader_(leading_operand(program, streamed_)) {
    choose_direction();
    choose_width();
    choose_team();
    choose_parts();
  }

  Tiling tiling() && { return std::move(tiling_); }

 private:
  Axes axes() const { return {tiling_.rows, tiling_.columns}; }
  int vector_axis() const { return tiling_.across ? 0 : 1; }
  std::int64_t row_vectors() const { return body_.extent(tiling_.rows) / tiling_.row_width(); }
  std::int64_t column_vectors() const {
    return body_.extent(tiling_.columns) / tiling_.column_width();
  }
  std::int64_t busy_threads() const { return std::int64_t{capabilities_.cores} * kThreadsPerCore; }

  // How many elements lie at equal steps in the direction of memory.
  std::int64_t run_length() const {
    const Modes modes = collapse(body_.sizes, leader_.strides, axes()[vector_axis()]);
    return modes.empty() ? 1 : modes[0].size;
  }

  void choose_direction() {
    tiling_.rows = in_memory_order(body_, leader_, kRow);
    tiling_.columns = in_memory_order(body_, leader_, kColumn);
    tiling_.across = !tiling_.rows.empty() && distance(body_, leader_, tiling_.rows.back()) <
                                                  distance(body_, leader_, tiling_.columns.back());
  }

  // Vectors are whole or not used at all, which spares the kernel a second path for the edges.
  void choose_width() {
    std::int64_t width =
        std::min<std::int64_t>(kVectorBytes / size_of(leader_.dtype), power_above(run_length()));
    // Across the rows, each element of a vector is one more partial result to combine.
    if (tiling_.across) width = std::min<std::int64_t>(width, kMostRowWidth);
    const bool fits = run_length() % width == 0 &&
                      spread(body_, leader_, axes(), vector_axis(), width) == Spread::Packed;
    tiling_.width = fits ? static_cast<int>(width) : 1;
  }

  int most_loads() const {
    int registers = 0;
    for (const Operand& operand : streamed_) {
      const Spread lie = spread(body_, operand, axes(), vector_axis(), tiling_.width);
      const int words = ceil_div(size_of(operand.dtype), 4);
      registers += lie == Spread::Packed ? tiling_.width * size_of(operand.dtype) / 4
                                         : words * (lie == Spread::Same ? 1 : tiling_.width);
    }
    const int loads = std::min(
        {kMostRegisters / std::max(registers, 1), kMostElements / tiling_.width, kMostLoads});
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(loads, 1))));
  }

  void choose_team() {
    Tiling& t = tiling_;
    const std::int64_t length = column_vectors();
    const std::int64_t neighbours = std::min(
        power_above(run_length() / t.width),
        std::min<std::int64_t>(kRunBytes / (t.width * size_of(leader_.dtype)), kRunThreads) *
            (t.across ? kAcrossRuns : 1));
    t.threads = std::min<int>(kThreads, std::bit_floor<unsigned>(capabilities_.max_threads));
    const std::int64_t spacing = t.across ? neighbours : 1;
    const std::int64_t least_team = t.across ? 1 : neighbours;

    const int loads = most_loads();
    const int few_steps = std::min(loads, t.width == 1 ? 4 : 2);
    const bool is_small = row_vectors() * length <= busy_threads() * few_steps &&
                          length <= t.threads / spacing * few_steps;
    const bool is_short = length <= least_team * few_steps;
    t.steps = is_small || is_short ? few_steps : loads;
    t.repeats = is_small ? 1 : loads / t.steps;

    std::int64_t team = std::max(least_team, power_above(ceil_div(length, t.steps)));
    // A larger workgroup is worth it only if that lets it hold its rows.
    const int board_bytes = 4 * program_.partial_words() * t.row_width();
    const int most_threads = std::min(
        {kMostThreads, capabilities_.max_threads, capabilities_.shared_bytes / board_bytes});
    if (program_.rereads() && team * spacing <= most_threads) {
      t.threads = std::max<int>(t.threads, team * spacing);
    }
    while (team < length && row_vectors() * team < busy_threads()) team *= 2;
    t.team = static_cast<int>(std::min(team, t.threads / spacing));
    t.spacing = t.across ? t.threads / t.team : 1;
    if (t.across && neighbours == power_above(run_length() / t.width)) t.spacing = spacing;
    t.tiles = ceil_div(row_vectors(), std::int64_t{t.threads} / t.team * t.repeats);
    t.held = program_.rereads() && length <= std::int64_t{t.team} * t.steps;
  }

  void choose_parts() {
    Tiling& t = tiling_;
    const std::int64_t rounds = ceil_div(column_vectors(), std::int64_t{t.team} * t.steps);
    const bool is_idle = t.tiles * t.threads * 2 <= busy_threads() && rounds > kRoundsPerLaunch;
    const std::int64_t to_fill =
        is_idle ? std::int64_t{capabilities_.cores} * kSplitPerCore / (t.tiles * t.threads) : 1;
    const std::int64_t rounds_each = std::min(ceil_div(rounds, to_fill), kMostRounds);
    t.parts = ceil_div(rounds, rounds_each);
  }

  const Program& program_;
  const Body& body_;
  const gpu::Capabilities& capabilities_;
  std::vector<Operand> streamed_;
  Operand leader_;
  Tiling tiling_;
};

}  // namespace

Tiling choose_tiling(const Program& program, const gpu::Capabilities& capabilities) {
  return Tiler(program, capabilities).tiling();
}

}  // namespace pumice::kernels::rows
