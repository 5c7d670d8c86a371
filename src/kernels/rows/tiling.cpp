#include "kernels/rows/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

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
constexpr int kMostHeldRowWidth = 2;
// Neighbouring threads read a run of memory that is at least this long, where the layout allows.
constexpr int kRunBytes = 64;
constexpr int kRunThreads = 8;
// The same across the rows, where the next run is far away.
constexpr int kAcrossRunBytes = 128;
constexpr int kAcrossRunThreads = 32;
// Memory moves in pieces of this size.
constexpr int kSectorBytes = 32;
// A misaligned run takes vectors if it holds this many. If its elements fill a word, only the
// alignment of the stores is left to gain, which takes a long row.
constexpr int kLeastRunVectors = 8;
constexpr int kLongRow = 8192;
// A large problem has this many elements for each thread that the device runs.
constexpr int kLargeElements = 16;
// Fewer threads than this leave a core waiting on memory.
constexpr int kThreadsPerCore = 1024;
// How many a split aims for.
constexpr int kSplitThreadsPerCore = 2048;
// A further launch costs about as much as this many rounds.
constexpr int kRoundsPerLaunch = 4;
// Bounds the length of a thread's running sum, and with it the rounding error.
constexpr std::int64_t kMostRounds = 128;
// Bounds the share of a part that a sample leaves out: see plan_moments().
constexpr std::int64_t kMostSampledRounds = 16;

std::int64_t power_above(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

// The operands that the program reads along its columns.
std::vector<int> streamed_operands(const Program& program) {
  std::vector<int> streamed;
  const std::vector<bool> used = program.elements().used_operands();
  for (int i = 0; i < std::ssize(used); ++i) {
    const Operand& operand = program.body.operands[i];
    const bool varies = program.moves_along_columns(operand) || !operand.lookups.empty();
    if (used[i] && operand.kind == Operand::Kind::Memory && varies) streamed.push_back(i);
  }
  return streamed;
}

// The operand whose layout the threads follow: the one with the most bytes.
Operand leading_operand(const Program& program, const std::vector<int>& streamed) {
  const Body& body = program.body;
  SmallVector<const Operand*> candidates;
  for (const int index : streamed) candidates.push_back(&body.operands[index]);
  for (const Store& store : body.stores) {
    if (program.moves_along_columns(store.target)) candidates.push_back(&store.target);
  }
  if (candidates.empty()) {
    return {Operand::Kind::Number, DType::Float32, 0, Strides(body.rank(), 0)};
  }
  return *std::ranges::max(candidates, {}, [&](const Operand* operand) {
    std::int64_t bytes = size_of(operand->dtype);
    for (std::int64_t dim = 0; dim < body.rank(); ++dim) {
      if (operand->strides[dim] != 0) bytes *= body.sizes[dim];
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
  // A compact tiling has large teams that read short runs, so that few rows need no split.
  Tiler(const Program& program, const Launches& launches, bool compact)
      : program_(program),
        body_(program.body),
        capabilities_(launches.capabilities),
        baked_(launches.bake_sizes),
        compact_(compact),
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

  // Whether the rows are too few for the device, and too long for a team to take at once.
  bool is_starved() const { return tiling_.tiles < capabilities_.cores && !tiling_.held; }

 private:
  Axes axes() const { return {tiling_.rows, tiling_.columns}; }
  int vector_axis() const { return tiling_.across ? 0 : 1; }
  std::int64_t run_vectors() const { return ceil_div(tiling_.run, tiling_.width); }
  std::int64_t row_vectors() const { return body_.extent(tiling_.rows) / tiling_.row_width(); }
  std::int64_t column_vectors() const {
    return (body_.extent(tiling_.columns) - tiling_.edges) / tiling_.column_width();
  }
  std::int64_t busy_threads() const { return std::int64_t{capabilities_.cores} * kThreadsPerCore; }
  // Whether the problem repays a shader of its own.
  bool is_large() const { return numel(body_.sizes) >= busy_threads() * kLargeElements; }

  void choose_direction() {
    tiling_.rows = in_memory_order(body_, leader_, kRow);
    tiling_.columns = in_memory_order(body_, leader_, kColumn);
    tiling_.across = !tiling_.rows.empty() && distance(body_, leader_, tiling_.rows.back()) <
                                                  distance(body_, leader_, tiling_.columns.back());
    const Modes modes = collapse(body_.sizes, leader_.strides, axes()[vector_axis()]);
    tiling_.run = modes.empty() ? 1 : modes[0].size;
  }

  void choose_width() {
    Tiling& t = tiling_;
    const int size = size_of(leader_.dtype);
    int widest = static_cast<int>(std::min<std::int64_t>(kVectorBytes / size, power_above(t.run)));
    if (t.across) widest = std::min(widest, program_.rereads() ? kMostHeldRowWidth : kMostRowWidth);
    const auto is_exact = [&](int width) {
      return t.run % width == 0 &&
             spread(body_, leader_, axes(), vector_axis(), width) == Spread::Packed;
    };
    t.width = widest;
    if (is_exact(widest)) return;
    if (is_large() && t.run >= kLeastRunVectors * widest && !t.across && peel()) return;
    if (!baked_ && (!is_large() || size >= 4)) t.width = 1;
    while (t.width > 1 && !is_exact(t.width)) t.width /= 2;
  }

  // Every row has as many vectors as the worst aligned one, and its edges take the rest.
  bool peel() {
    Tiling t = tiling_;
    const auto leader = std::ranges::find_if(streamed_, [&](int index) {
      const Operand& operand = body_.operands[index];
      return operand.dtype == leader_.dtype && operand.strides == leader_.strides &&
             operand.lookups.empty();
    });
    if (leader == streamed_.end() || t.run != body_.extent(t.columns)) return false;
    t.peeled = true;
    t.leader = *leader;
    t.edges = t.width - 1 + (t.run + 1) % t.width;
    const auto is_packed = [&](const Operand& operand) {
      return spread(body_, operand, axes(), t.accessor({})) == Spread::Packed;
    };
    const std::vector<Store> stores = program_.element_stores();
    const bool gains = size_of(leader_.dtype) < 4 || (!stores.empty() && t.run >= kLongRow);
    if (gains && is_packed(body_.operands[t.leader]) &&
        std::ranges::all_of(stores, is_packed, &Store::target)) {
      tiling_ = t;
    }
    return tiling_.peeled;
  }

  int registers_for(const Operand& operand) const {
    const int words = ceil_div(size_of(operand.dtype), 4);
    const int packed = tiling_.width * size_of(operand.dtype) / 4;
    switch (spread(body_, operand, axes(), tiling_.accessor({}))) {
      case Spread::Same:
        return words;
      case Spread::Packed:
        return packed;
      case Spread::Shifted:
        return packed + 2;
      default:
        return words * tiling_.width;
    }
  }

  int most_loads() const {
    int registers = 0;
    for (const int index : streamed_) registers += registers_for(body_.operands[index]);
    const bool is_short = !tiling_.across && column_vectors() <= least_team() * kMostLoads;
    const int most = program_.rereads() && is_short ? kMostHeldLoads : kMostLoads;
    const int loads =
        std::min({kMostRegisters / std::max(registers, 1), kMostElements / tiling_.width, most});
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(loads, 1))));
  }

  // How many threads it takes to read a run of memory that is long enough.
  std::int64_t neighbours() const {
    const int vector_bytes = tiling_.width * size_of(leader_.dtype);
    const int across_bytes = compact_ ? kSectorBytes : kAcrossRunBytes;
    const int wanted = tiling_.across ? std::min(across_bytes / vector_bytes, kAcrossRunThreads)
                                      : std::min(kRunBytes / vector_bytes, kRunThreads);
    return std::min<std::int64_t>(wanted, power_above(run_vectors()));
  }

  std::int64_t least_team() const { return tiling_.across ? 1 : neighbours(); }
  std::int64_t least_spacing() const { return tiling_.across ? neighbours() : 1; }

  int most_threads() const {
    const int board_bytes = 4 * program_.partial_words() * tiling_.row_width();
    return static_cast<int>(std::bit_floor<unsigned>(std::min(
        {kMostThreads, capabilities_.max_threads, capabilities_.shared_bytes / board_bytes})));
  }

  // A thread with short rows takes several. In a small problem, where only latency counts, it takes
  // as little as it can, unless more would spare a split.
  void choose_depth() {
    Tiling& t = tiling_;
    t.threads = std::min(compact_ ? kMostThreads : kThreads, most_threads());
    const int loads = most_loads();
    const int few = std::min(loads, t.width == 1 ? 4 : 2);
    const std::int64_t needed = ceil_div(column_vectors(), t.threads / least_spacing());
    const bool is_small = row_vectors() * column_vectors() <= busy_threads() * few &&
                          (needed <= few || needed > loads * kRoundsPerLaunch);
    t.steps = is_small || column_vectors() <= least_team() * few ? few : loads;
    t.repeats = is_small || program_.samples ? 1 : std::min(loads / t.steps, 4);
    if (is_small && baked_ && needed > few) {
      t.steps = std::max(few / 2, 1);
      t.threads = std::min(t.threads, kThreads / 2);
    }
  }

  // The smallest team that takes a row in one round, or a larger one if threads would idle.
  void choose_team() {
    Tiling& t = tiling_;
    std::int64_t team = std::max(least_team(), power_above(ceil_div(column_vectors(), t.steps)));
    // A larger workgroup is worth it only if that lets it hold its rows.
    if (program_.rereads() && team * least_spacing() <= most_threads()) {
      t.threads = std::max(t.threads, static_cast<int>(team * least_spacing()));
    }
    while (team < column_vectors() && row_vectors() * team < busy_threads()) team *= 2;
    t.team = static_cast<int>(std::min(team, t.threads / least_spacing()));
    if (baked_) spread_over_cores();
    if (t.across) {
      t.spacing =
          static_cast<int>(std::min<std::int64_t>(t.threads / t.team, power_above(run_vectors())));
    }
    t.tiles = ceil_div(row_vectors(), std::int64_t{t.threads} / t.team * t.repeats);
    t.held = column_vectors() <= std::int64_t{t.team} * t.steps;
    t.edge_steps = static_cast<int>(ceil_div(t.edges, t.team));
  }

  // Smaller workgroups, while that gives idle cores something to do.
  void spread_over_cores() {
    Tiling& t = tiling_;
    const auto least =
        std::max<std::int64_t>(t.team * least_spacing(), capabilities_.subgroup_size);
    while (t.threads > least &&
           row_vectors() * t.team < capabilities_.cores * std::int64_t{t.threads}) {
      t.threads /= 2;
    }
  }

  // A step past the end of a row costs as much arithmetic as any other, and a team of a power of
  // two may leave half of them so. A problem that fills the GPU is worth a shader that fits more
  // closely, and a baked one has its own shader anyway.
  void trim_steps() {
    Tiling& t = tiling_;
    if (!t.held) return;
    const std::int64_t needed = ceil_div(column_vectors(), t.team);
    if (baked_) {
      t.steps = static_cast<int>(needed);
      t.whole_steps = static_cast<int>(column_vectors() / t.team);
    } else if (row_vectors() * column_vectors() >= busy_threads() * t.steps) {
      for (const int most = t.steps; const int eighths : {4, 5, 6, 8}) {
        t.steps = static_cast<int>(ceil_div(most * eighths, 8));
        if (t.steps >= needed) break;
        t.whole_steps = t.steps;
      }
    }
  }

  void choose_parts() {
    Tiling& t = tiling_;
    const std::int64_t rounds = ceil_div(column_vectors(), std::int64_t{t.team} * t.steps);
    const std::int64_t threads = t.tiles * t.threads;
    // A program that reads its rows again walks them about three times, and gains two launches.
    const int patience = program_.rereads() ? 2 * kRoundsPerLaunch / 3 : kRoundsPerLaunch;
    const bool is_idle = threads * 2 <= busy_threads() && rounds > patience;
    const std::int64_t wanted =
        is_idle ? std::max<std::int64_t>(
                      std::int64_t{capabilities_.cores} * kSplitThreadsPerCore / threads, 2)
                : 1;
    const std::int64_t most_rounds = program_.folds.empty() ? 1
                                     : program_.samples     ? kMostSampledRounds
                                                            : kMostRounds;
    t.parts = ceil_div(rounds, std::min(ceil_div(rounds, wanted), most_rounds));
  }

  const Program& program_;
  const Body& body_;
  const gpu::Capabilities& capabilities_;
  bool baked_;
  bool compact_;
  std::vector<int> streamed_;
  Operand leader_;
  Tiling tiling_;
};

}  // namespace

Accessor Tiling::accessor(std::string_view name) const {
  return peeled ? Accessor{name, 1, width, run, leader} : Accessor{name, across ? 0 : 1, width};
}

Tiling choose_tiling(const Program& program, const Launches& launches) {
  Tiler tiler(program, launches, false);
  const bool is_starved = tiler.is_starved();
  Tiling tiling = std::move(tiler).tiling();
  if (!is_starved || !tiling.across || program.folds.empty()) return tiling;
  Tiling compact = Tiler(program, launches, true).tiling();
  return compact.parts == 1 ? compact : tiling;
}

}  // namespace pumice::kernels::rows
