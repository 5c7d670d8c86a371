#include "kernels/rows/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

#include "kernels/accessor.h"

namespace pumice::kernels::rows {
namespace {

constexpr int kThreads = 256;
constexpr int kMostThreads = 512;
// The most that one thread has in flight.
constexpr int kMostRegisters = 48;
constexpr int kMostElements = 32;
constexpr int kMostLoads = 32;
// The same for a short row that is held, which would leave many of its steps empty.
constexpr int kMostHeldLoads = 16;
// Across the rows, each element of a vector is one more partial result to combine.
constexpr int kMostRowWidth = 4;
// Neighbouring threads read a run of memory that is at least this long, where the layout allows.
constexpr int kRunBytes = 64;
constexpr int kRunThreads = 8;
// The same across the rows, where the next run is far away.
constexpr int kAcrossRunBytes = 128;
constexpr int kAcrossRunThreads = 32;
// Fewer threads than this leave a core waiting on memory.
constexpr int kThreadsPerCore = 1024;
// How many a split aims for.
constexpr int kSplitThreadsPerCore = 2048;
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
    choose_depth();
    choose_team();
    trim_steps();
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
    if (tiling_.across)
      width = std::min<std::int64_t>(width, program_.rereads() ? 2 : kMostRowWidth);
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
    const bool is_short = !tiling_.across && column_vectors() <= least_team() * kMostLoads;
    const int most = program_.rereads() && is_short ? kMostHeldLoads : kMostLoads;
    const int loads =
        std::min({kMostRegisters / std::max(registers, 1), kMostElements / tiling_.width, most});
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(loads, 1))));
  }

  // How many threads it takes to read a run of memory that is long enough.
  std::int64_t neighbours() const {
    const int vector_bytes = tiling_.width * size_of(leader_.dtype);
    const int wanted = tiling_.across ? std::min(kAcrossRunBytes / vector_bytes, kAcrossRunThreads)
                                      : std::min(kRunBytes / vector_bytes, kRunThreads);
    return std::min<std::int64_t>(wanted, power_above(run_length() / tiling_.width));
  }

  std::int64_t least_team() const { return tiling_.across ? 1 : neighbours(); }
  std::int64_t least_spacing() const { return tiling_.across ? neighbours() : 1; }

  // A thread with short rows takes several. In a small problem, where only latency counts, it takes
  // as little as it can.
  void choose_depth() {
    Tiling& t = tiling_;
    t.threads = std::min<int>(kThreads, std::bit_floor<unsigned>(capabilities_.max_threads));
    const int loads = most_loads();
    const int few = std::min(loads, t.width == 1 ? 4 : 2);
    const bool is_small = row_vectors() * column_vectors() <= busy_threads() * few &&
                          column_vectors() <= t.threads / least_spacing() * few;
    t.steps = is_small || column_vectors() <= least_team() * few ? few : loads;
    t.repeats = is_small ? 1 : std::min(loads / t.steps, 4);
  }

  // The smallest team that takes a row in one round, or a larger one if threads would idle.
  void choose_team() {
    Tiling& t = tiling_;
    std::int64_t team = std::max(least_team(), power_above(ceil_div(column_vectors(), t.steps)));
    // A larger workgroup is worth it only if that lets it hold its rows.
    const int board_bytes = 4 * program_.partial_words() * t.row_width();
    const int most_threads = std::min(
        {kMostThreads, capabilities_.max_threads, capabilities_.shared_bytes / board_bytes});
    if (program_.rereads() && team * least_spacing() <= most_threads) {
      t.threads = std::max(t.threads, static_cast<int>(team * least_spacing()));
    }
    while (team < column_vectors() && row_vectors() * team < busy_threads()) team *= 2;
    t.team = static_cast<int>(std::min(team, t.threads / least_spacing()));
    if (t.across) {
      const std::int64_t whole_run = power_above(run_length() / t.width);
      t.spacing = static_cast<int>(std::min<std::int64_t>(t.threads / t.team, whole_run));
    }
    t.tiles = ceil_div(row_vectors(), std::int64_t{t.threads} / t.team * t.repeats);
    t.held = column_vectors() <= std::int64_t{t.team} * t.steps;
  }

  // A step past the end of a row costs as much arithmetic as any other, and a team of a power of
  // two may leave half of them so. A problem that fills the GPU is worth a shader that fits more
  // closely.
  void trim_steps() {
    Tiling& t = tiling_;
    if (!t.held || row_vectors() * column_vectors() < busy_threads() * t.steps) return;
    const std::int64_t needed = ceil_div(column_vectors(), t.team);
    for (const int most = t.steps; const int eighths : {4, 5, 6, 8}) {
      t.steps = static_cast<int>(ceil_div(most * eighths, 8));
      if (t.steps >= needed) break;
      t.whole_steps = t.steps;
    }
  }

  void choose_parts() {
    Tiling& t = tiling_;
    const std::int64_t rounds = ceil_div(column_vectors(), std::int64_t{t.team} * t.steps);
    const std::int64_t threads = t.tiles * t.threads;
    const bool is_idle = threads * 2 <= busy_threads() && rounds > kRoundsPerLaunch;
    const std::int64_t wanted =
        is_idle ? std::int64_t{capabilities_.cores} * kSplitThreadsPerCore / threads : 1;
    t.parts = ceil_div(rounds, std::min(ceil_div(rounds, wanted), kMostRounds));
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
