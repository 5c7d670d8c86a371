#include "kernels/attention/planner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/hash.h"
#include "kernels/tuner.h"

namespace pumice::kernels {
namespace {

using Kernel = AttentionTiling::Kernel;
using Pass = AttentionPass;

std::int64_t logical_rank(const Body& body) { return std::ranges::max(body.origins) + 1; }

std::uint32_t bits_of(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

// The mask as numbers to add, with the pass's rows before its columns.
std::optional<Matrices> biases(const Body* mask, std::int64_t batch_rank, Pass pass) {
  if (mask == nullptr) return std::nullopt;
  Matrices matrices = by_queries(*mask, batch_rank);
  if (pass == Pass::KeyGradients) std::swap(matrices.axes[1], matrices.axes[2]);
  Expr& value = matrices.body.values[0];
  const Expr hidden = Expr::constant(Scalar::lowest(DType::Float32), DType::Float32);
  value = value.dtype() == DType::Bool ? where(value, 0, hidden) : widen(value);
  return matrices;
}

// An integer as an int32 that is not negative.
Body as_count(Body body) {
  Expr& count = body.values[0];
  count = cast(minimum(maximum(widen(count), 0), INT32_MAX), DType::Int32);
  return body;
}

// An integer as an index below `size`. Any other raises an error, as in a gather.
Body as_index(Body body, std::int64_t size) {
  body.operands.push_back({.kind = Operand::Kind::Position,
                           .dtype = DType::Int32,
                           .strides = Strides(body.sizes.size(), 0),
                           .lookups = {{body.values[0], size, 1, false}}});
  body.values[0] = Expr::argument(static_cast<int>(body.operands.size()) - 1, DType::Int32);
  return body;
}

std::uint64_t digest(const AttentionSizes& sizes, const std::vector<AttentionTiling>& tilings) {
  Hasher hasher;
  hasher << Ints{sizes.batch, sizes.rows, sizes.columns, sizes.head, sizes.value, sizes.mask_bytes}
         << sizes.dtype << sizes.pass << sizes.is_causal << sizes.has_dropout;
  for (const AttentionTiling& tiling : tilings) {
    hasher << Ints{tiling.threads, tiling.rows, tiling.columns, tiling.splits};
  }
  return hasher.digest();
}

}  // namespace

void Matrices::add_to(Shader& shader, std::string_view name, int chunk) const {
  if (body.values.empty() && body.stores.empty()) return;
  const int last = static_cast<int>(axes.size()) - 1;
  shader.accessors(body, axes, {{name, last, extent(last) % chunk == 0 ? chunk : 1}});
}

Matrices by_keys(const Body& body, std::int64_t batch_rank) {
  return {body,
          {body.dims_of(all_dims(batch_rank)), body.dims_of({batch_rank}),
           body.dims_of({batch_rank + 1})}};
}

// The heads of a group are neighbouring rows, so that one tile reads their keys once.
Matrices by_queries(const Body& body, std::int64_t batch_rank) {
  return {body,
          {body.dims_of(all_dims(batch_rank)), body.dims_of({batch_rank + 1, batch_rank}),
           body.dims_of({batch_rank + 2})}};
}

Matrices for_queries(const Body& body, std::int64_t batch_rank) {
  return {body, {body.dims_of(all_dims(batch_rank)), body.dims_of({batch_rank + 1, batch_rank})}};
}

AttentionPlanner::AttentionPlanner(Launches& launches, const Attention& attention, Pass pass)
    : launches_(launches),
      attention_(attention),
      batch_rank_(logical_rank(attention.key) - 2),
      query_(by_queries(attention.query, batch_rank_)),
      value_(by_keys(attention.value, batch_rank_)),
      mask_(biases(attention.mask, batch_rank_, pass)),
      sizes_(find_sizes(pass)) {}

void AttentionPlanner::choose(Launches& launches, const Attention& attention, Pass pass,
                              const std::function<void(const AttentionPlanner&)>& plan) {
  AttentionPlanner planner(launches, attention, pass);
  const AttentionSizes& sizes = planner.sizes_;
  const std::vector<AttentionTiling> tilings = attention_tilings(sizes, launches.capabilities);
  int best = 0;
  // A trial cannot know how much of a cache will be filled.
  if (launches.tuner != nullptr && !sizes.may_grow()) {
    const auto candidates = [&](Launches& into, int i) {
      AttentionPlanner trial(into, attention, pass);
      trial.tiling_ = tilings[i];
      plan(trial);
    };
    best = launches.tuner->choose(digest(sizes, tilings), launches,
                                  static_cast<int>(tilings.size()), candidates);
  }
  planner.tiling_ = tilings[best];
  plan(planner);
}

AttentionSizes AttentionPlanner::find_sizes(Pass pass) const {
  AttentionSizes sizes{.batch = query_.extent(0),
                       .rows = query_.extent(1),
                       .columns = value_.extent(1),
                       .head = query_.extent(2),
                       .value = value_.extent(2),
                       .dtype = query_.dtype(),
                       .pass = pass,
                       .is_causal = attention_.options.causal,
                       .is_cached = attention_.position != nullptr,
                       .is_decoding = attention_.new_key != nullptr,
                       .has_dropout = attention_.seed != nullptr};
  if (pass == Pass::KeyGradients) {
    std::swap(sizes.rows, sizes.columns);
  } else if (sizes.is_causal && attention_.position == nullptr && !mask_) {
    sizes.columns = std::min(sizes.columns, sizes.rows / group());
  }
  if (mask_) {
    const bool is_packed =
        pass != Pass::KeyGradients && !sizes.may_grow() && sizes.columns % kQuad == 0;
    sizes.mask_bytes = size_of(is_packed ? attention_.mask->values[0].dtype() : DType::Float32);
  }
  return sizes;
}

void AttentionPlanner::add_softmax(Shader& shader) const {
  shader.define("CHUNK", tiling_.chunk);
  shader.define("BITS", 8L * size_of(sizes_.dtype));
  shader.define("BFLOAT16", sizes_.dtype == DType::BFloat16);
  shader.define("MASKED", mask_.has_value());
  shader.size("scale_word", bits_of(attention_.options.scale));
  shader.size("rows", sizes_.rows);
  shader.size("value_size", sizes_.value);
  shader.define("VALUE", tiling_.value);
  shader.define("PADDED", tiling_.head != sizes_.head || tiling_.value != sizes_.value);
  shader.define("SPLIT", tiling_.splits > 1);
  if (tiling_.splits > 1) shader.divisor("splits", tiling_.splits);
  if (attention_.seed != nullptr) add_dropout(shader);
}

void AttentionPlanner::add_cache(Shader& shader) const {
  const auto add_for_batch = [&](std::string_view name, const Body& body) {
    shader.accessors(body, {body.dims_of(all_dims(batch_rank_))}, {{name}});
  };
  if (attention_.padding != nullptr) add_for_batch("padding", as_count(*attention_.padding));
  if (!sizes_.is_decoding) return add_for_batch("position", as_count(*attention_.position));

  const auto add_slots = [&](std::string_view name, const Body& cache) {
    by_keys(Body::writing(cache.sizes, cache.operands[0]), batch_rank_).add_to(shader, name, kQuad);
  };
  shader.define("SUMS_QUERY", attention_.query.values.size() > 1);
  shader.define("SUMS_NEW_KEY", attention_.new_key->values.size() > 1);
  add_for_batch("position", as_index(*attention_.position, sizes_.columns));
  by_keys(*attention_.new_key, batch_rank_).add_to(shader, "new_key", tiling_.chunk);
  by_keys(*attention_.new_value, batch_rank_).add_to(shader, "new_value", tiling_.chunk);
  add_slots("key_slot", attention_.key);
  add_slots("value_slot", attention_.value);
}

void AttentionPlanner::add_dropout(Shader& shader) const {
  constexpr double kDraws = 0x1p32;
  const double chance = attention_.options.dropout;
  shader.accessors(*attention_.seed, {Dims{}}, {{"seed"}});
  shader.size("threshold", std::llround(std::min(chance * kDraws, kDraws - 1)));
  shader.size("gain_word", bits_of(chance < 1 ? 1 / (1 - chance) : 0));
}

void AttentionPlanner::add_tile(Shader& shader) const {
  const AttentionOptions& options = attention_.options;
  shader.define("ROWS", tiling_.rows);
  shader.define("COLUMNS", tiling_.columns);
  shader.define("LANES", tiling_.lanes);
  shader.define("TRANSPOSED", sizes_.pass == Pass::KeyGradients);
  shader.define("CAUSAL", options.causal);
  shader.define("WINDOWED", options.window.has_value());
  shader.define("CAPPED", options.cap.has_value());
  shader.size("head_size", sizes_.head);
  shader.size("columns", sizes_.columns);
  shader.divisor("row_tiles", ceil_div(sizes_.rows, tiling_.rows));
  if (options.window) shader.size("window", std::min<std::int64_t>(*options.window, INT32_MAX));
  if (options.cap) shader.size("cap_word", bits_of(*options.cap));
  if (options.causal) {
    shader.divisor("group", group());
    shader.divisor("slabs", slabs());
  }
  if (attention_.position != nullptr) add_cache(shader);
}

void AttentionPlanner::add_products(Shader& shader) const {
  shader.define("HEAD", tiling_.head);
  shader.define("GROUPS", tiling_.groups);
  shader.define("THREAD_ROWS", tiling_.rows * tiling_.groups * tiling_.lanes / tiling_.threads);
  shader.define("RAGGED", sizes_.may_grow() || sizes_.columns % tiling_.columns != 0);
  shader.define("MATRICES", tiling_.kernel == Kernel::Matrices);
  if (tiling_.kernel == Kernel::Floats) return shader.define("DOWN_COLUMNS", tiling_.down_columns);
  shader.define("M", tiling_.matrix.m);
  shader.define("N", tiling_.matrix.n);
  shader.define("K", tiling_.matrix.k);
  shader.define("QUADS", launches_.capabilities.quad_matrices);
  shader.define("TOTAL_BLOCKS",
                tiling_.row_blocks * std::max(tiling_.head, tiling_.value) / kAttentionBlock);
  shader.define("SHARED_DIMS", tiling_.shared_dims);
  shader.define("TOGETHER", tiling_.together);
  shader.define("STAGE_CHUNKS", tiling_.stage_bytes / kVectorBytes);
}

void AttentionPlanner::launch_tiles(Shader& shader) const {
  query_.add_to(shader, "q", tiling_.chunk);
  by_keys(attention_.key, batch_rank_).add_to(shader, "k", tiling_.chunk);
  value_.add_to(shader, "v", tiling_.chunk);
  if (mask_) mask_->add_to(shader, "mask", sizes_.may_grow() ? 1 : kQuad);
  add_softmax(shader);
  add_tile(shader);
  if (tiling_.kernel == Kernel::Vector) {
    shader.define(
        "SCORE_QUADS",
        ceil_div(tiling_.rows * tiling_.columns * tiling_.lanes / tiling_.threads, kQuad));
  } else {
    add_products(shader);
  }
  const std::int64_t scores = sizes_.batch * sizes_.rows * sizes_.columns;
  const std::int64_t products = sizes_.pass == Pass::Forward ? 1 : 2;
  shader.launch(slabs() * ceil_div(sizes_.rows, tiling_.rows),
                2 * products * scores * (sizes_.head + sizes_.value));
}

}  // namespace pumice::kernels
