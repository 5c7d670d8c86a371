// A merge sort. One launch sorts tiles in shared memory, and each further one merges pairs of runs.
// When few elements are wanted, tiles keep only those, and what they keep is sorted again.
#include "kernels/sort/sort.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "expr/glsl.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

constexpr int kRunBits = 3;
constexpr int kRun = 1 << kRunBits;  // items for each thread
constexpr int kSplitThreads = 32;
// With more tiles than this for each core, a merge is no longer bound by its launches.
constexpr int kMostTilesPerCore = 16;
// Sorting survivors again beats merging if a tile drops all but this share of its items.
constexpr int kLeastShrinkage = 4;

std::int64_t bit_ceil(std::int64_t n) { return std::bit_ceil(static_cast<std::uint64_t>(n)); }

// Both outputs share a shader's one struct of results, in which positions come second.
Body as_second_result(Body body, DType first) {
  for (Operand& operand : body.operands) {
    if (operand.kind == Operand::Kind::Result) operand.id = 1;
  }
  body.results.insert(body.results.begin(), first);
  return body;
}

// The top word of infinity, when a float's bits are moved to the top.
std::uint32_t infinity_bits(DType dtype) {
  if (dtype == DType::Float16) return 0x7c000000;
  return dtype == DType::Float64 ? 0x7ff00000 : 0x7f800000;
}

class SortPlanner {
 public:
  SortPlanner(Launches& launches, const Sort& sort, std::int64_t rank, const Body& input,
              const Body& values, const Body& positions)
      : launches_(launches),
        sort_(sort),
        across_(other_dims({sort.dim}, rank)),
        input_(input),
        values_(values),
        dtype_(input.values[0].dtype()),
        positions_(as_second_result(positions, dtype_)),
        rows_(input.extent(input.dims_of(across_))),
        length_(input.extent(input.dims_of({sort.dim}))),
        key_bits_(sort.key_bits > 0 ? sort.key_bits : 8 * size_of(dtype_)) {
    check_addressable(rows_ * length_, INT32_MAX);
    const int tag_bits = std::countr_zero<std::uint64_t>(bit_ceil(length_)) + is_floating(dtype_);
    words_ = key_bits_ > 32 ? 3 : key_bits_ + tag_bits > 32 ? 2 : 1;
    choose_tile();
  }

  void plan() const {
    std::optional<BufferId> from;
    std::int64_t length = length_;
    while (length > tile() && sort_.count * kLeastShrinkage <= tile()) {
      const std::int64_t piece = ceil_div(length, ceil_div(length, tile()));
      const std::int64_t kept =
          length / piece * sort_.count + std::min(length % piece, sort_.count);
      const BufferId to = scratch(kept);
      sort_tiles({from, length, to, kept}, piece);
      from = to;
      length = kept;
    }
    if (length <= tile()) return sort_tiles({from, length, {}, sort_.count}, length);

    from = scratch(length);
    sort_tiles({{}, length, from, length}, tile());
    for (std::int64_t run = tile(); run < length; run *= 2) {
      const auto to = 2 * run < length ? std::optional(scratch(length)) : std::nullopt;
      merge({std::exchange(from, to), length, to, length}, run);
    }
  }

 private:
  // What a launch reads and writes: rows of items in a buffer, or else the input and the outputs.
  struct Pass {
    std::optional<BufferId> from;
    std::int64_t from_length;
    std::optional<BufferId> to;
    std::int64_t to_length;
  };

  std::int64_t tile() const { return threads_ * kRun; }
  BufferId scratch(std::int64_t length) const {
    return launches_.add_buffer(rows_ * length * words_ * sizeof(std::uint32_t));
  }

  // Small tiles fill the GPU better. One twice as large may save launches, by holding the whole row
  // or by dropping more of it.
  void choose_tile() {
    const gpu::Capabilities& gpu = launches_.capabilities;
    const auto fits = [&](int threads) {
      const int bytes = threads * kRun * words_ * 4;
      return threads <= gpu.max_threads && bytes + bytes / 8 <= gpu.shared_bytes;
    };
    while (!fits(threads_)) threads_ /= 2;
    const bool keeps_many =
        sort_.count * 16 > tile() && sort_.count * kLeastShrinkage <= 2 * tile();
    if (length_ > tile() && (length_ <= 2 * tile() || keeps_many) && fits(2 * threads_)) {
      threads_ *= 2;
    }
  }

  Axes axes(const Body& body) const { return {body.dims_of(across_), body.dims_of({sort_.dim})}; }

  void bind(Shader& shader, const Pass& pass) const {
    const bool has_values = !pass.to && !values_.stores.empty();
    const bool has_positions = !pass.to && !positions_.stores.empty();
    if (pass.from) {
      shader.buffer("items_in", *pass.from, Access::Read);
    } else {
      shader.accessors(input_, axes(input_), {{"source"}});
    }
    if (pass.to) shader.buffer("items_out", *pass.to, Access::Write);
    if (has_values) shader.accessors(values_, axes(values_), {{"values"}});
    if (has_positions) shader.accessors(positions_, axes(positions_), {{"positions"}});
    shader.define("FROM_ITEMS", pass.from.has_value());
    shader.define("TO_ITEMS", pass.to.has_value());
    shader.define("HAS_VALUES", has_values);
    shader.define("HAS_POSITIONS", has_positions);
    shader.define("WORDS", words_);
    shader.define("RUN", kRun);
    shader.define("RUN_BITS", kRunBits);
    shader.size("from_length", pass.from_length);
    shader.size("to_length", pass.to_length);
    if (!pass.from || !pass.to) describe_keys(shader);
  }

  void describe_keys(Shader& shader) const {
    const bool is_signed = sort_.key_bits == 0 && dtype_ > DType::UInt8;
    shader.define("FLOATING", is_floating(dtype_));
    shader.define("INFINITY_BITS", fmt::format("{:#x}u", infinity_bits(dtype_)));
    shader.define("SIGN_BIT", std::string(is_signed ? "0x80000000u" : "0u"));
    shader.define("DECODE", fmt::format("decode_{}", dtype_));
    shader.define("TO_POSITION", fmt::format("to_{}", glsl_type(positions_.results[1])));
    shader.size("key_shift", std::max(32 - key_bits_, 0));
    shader.size("flip", sort_.descending ? UINT32_MAX : 0);
  }

  // Sorts each piece of a row by itself.
  void sort_tiles(const Pass& pass, std::int64_t piece) const {
    const std::int64_t pieces = ceil_div(pass.from_length, piece);
    const std::int64_t cells = ceil_div(piece, kRun);
    const std::int64_t kept = std::min(sort_.count, piece);
    const std::int64_t group = pieces == 1 ? threads_ / cells : 1;

    Shader shader(launches_, "kernels/sort/tiles.glsl", threads_);
    bind(shader, pass);
    shader.size("rows", rows_);
    shader.size("group_rows", group);
    shader.divisor("pieces", pieces);
    shader.size("piece_length", piece);
    shader.size("piece_pitch", pass.to_length == pass.from_length ? piece : kept);
    shader.divisor("piece_cells", cells);
    shader.divisor("kept", kept);
    shader.size("kept_cells", bit_ceil(ceil_div(kept, kRun)));
    shader.launch(ceil_div(rows_, group) * pieces, 256 * rows_ * pass.from_length);
  }

  void merge(const Pass& pass, std::int64_t run) const {
    const std::int64_t tiles = ceil_div(length_, tile());
    const auto launch = [&](Shader& shader, int probes) {
      shader.define("TILE", tile());
      shader.define("PROBES", probes);
      shader.size("wanted", sort_.count);
      shader.size("run_length", run);
      shader.divisor("tiles", tiles);
      shader.launch(rows_ * tiles);
    };
    std::optional<BufferId> splits;
    if (rows_ * tiles > kMostTilesPerCore * launches_.capabilities.cores) {
      splits = launches_.add_buffer(rows_ * tiles * 2 * sizeof(std::uint32_t));
      Shader shader(launches_, "kernels/sort/split_ahead.glsl", kSplitThreads);
      shader.buffer("items_in", *pass.from, Access::Read);
      shader.buffer("splits", *splits, Access::Write);
      shader.define("WORDS", words_);
      shader.size("from_length", length_);
      launch(shader, 7);
    }
    Shader shader(launches_, "kernels/sort/merge.glsl", threads_);
    bind(shader, pass);
    if (splits) shader.buffer("splits", *splits, Access::Read);
    shader.define("SPLIT_AHEAD", splits.has_value());
    launch(shader, std::min(31, threads_ / 2));
  }

  Launches& launches_;
  Sort sort_;
  Dims across_;
  const Body& input_;
  const Body& values_;
  DType dtype_;
  Body positions_;
  std::int64_t rows_;
  std::int64_t length_;
  int key_bits_;
  int words_;
  int threads_ = 256;
};

}  // namespace

void plan_sort(Launches& launches, const Sort& sort, std::int64_t rank, const Body& input,
               const Body& values, const Body& positions) {
  if (values.stores.empty() && positions.stores.empty()) return;
  SortPlanner(launches, sort, rank, input, values, positions).plan();
}

}  // namespace pumice::kernels
