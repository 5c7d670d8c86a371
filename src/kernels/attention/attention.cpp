#include "kernels/attention/attention.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <optional>

#include "kernels/attention/tiling.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

using Kernel = AttentionTiling::Kernel;

// The kernels write results, and merge splits, in fours.
constexpr int kQuad = 4;

// A body as the kernels see it: a batch of matrices.
struct Matrices {
  Body body;
  Axes axes;

  DType dtype() const { return body.values[0].dtype(); }
  std::int64_t extent(int axis) const { return body.extent(axes[axis]); }
};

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

// A row that is not whole chunks goes an element at a time.
void add_chunks(Shader& shader, std::string_view name, const Matrices& matrices, int chunk) {
  const int width = matrices.extent(2) % chunk == 0 ? chunk : 1;
  shader.accessors(matrices.body, matrices.axes, {{name, 2, width}});
}

// The mask as numbers to add: its own, or those of `dtype`.
std::optional<Matrices> additive(const Body* mask, std::int64_t batch_rank, DType dtype) {
  if (mask == nullptr) return std::nullopt;
  Matrices matrices = by_queries(*mask, batch_rank);
  Expr& value = matrices.body.values[0];
  if (value.dtype() == DType::Bool) {
    value = where(value, Expr::constant(0, dtype), Expr::constant(Scalar::lowest(dtype), dtype));
  }
  return matrices;
}

std::string_view shader_path(Kernel kernel) {
  if (kernel == Kernel::Vector) return "kernels/attention/vector.glsl";
  return kernel == Kernel::Tiled ? "kernels/attention/tiled.glsl" : "kernels/attention/matrix.glsl";
}

class Planner {
 public:
  Planner(Launches& launches, const Attention& attention)
      : launches_(launches),
        attention_(attention),
        batch_rank_(attention.key.rank() - 2),
        query_(by_queries(attention.query, batch_rank_)),
        value_(by_keys(attention.value, batch_rank_)),
        mask_(additive(attention.mask, batch_rank_, query_.dtype())),
        sizes_{query_.extent(0),
               query_.extent(1),
               seen_keys(),
               query_.extent(2),
               value_.extent(2),
               query_.dtype(),
               mask_ ? size_of(mask_->dtype()) : 0},
        tiling_(choose_attention(sizes_, launches.capabilities)) {}

  void plan() {
    const Matrices result = by_queries(attention_.result, batch_rank_);
    if (tiling_.splits == 1) return attend(result);
    const Shape sizes{slabs(), sizes_.rows, sizes_.value};
    const Operand means = launches_.scratch(DType::Float32, sizes);
    shares_ = launches_.scratch(DType::Float32, {slabs(), sizes_.rows, 2}).id;
    attend(by_keys(Body::writing(sizes, means), 1));
    merge(by_keys(Body::reading(sizes, means), 1), result);
  }

 private:
  std::int64_t group() const { return attention_.query.sizes[batch_rank_]; }
  std::int64_t slabs() const { return sizes_.batch * tiling_.splits; }

  std::int64_t seen_keys() const {
    const std::int64_t keys = value_.extent(1);
    return attention_.causal ? std::min(keys, query_.extent(1) / group()) : keys;
  }

  // What softmax.glsl needs.
  void add_softmax(Shader& shader, const Matrices& values, int chunk, const Matrices& result,
                   bool splits) const {
    const DType dtype = values.dtype();
    add_chunks(shader, "v", values, chunk);
    add_chunks(shader, "result", result, kQuad);
    shader.define("CHUNK", chunk);
    shader.define("BITS", 8L * size_of(dtype));
    shader.define("DECODE", fmt::format("decode_{}", dtype));
    shader.define("MASKED", mask_ ? 1 : 0);
    shader.define("SPLIT", splits ? 1 : 0);
    shader.size("rows", sizes_.rows);
    shader.size("value_size", sizes_.value);
    if (splits) shader.buffer("shares", shares_, Access::Write);
  }

  void add_mask(Shader& shader, const Matrices& mask) const {
    // Few rows may be decoding, where wide loads would make the shader depend on the length.
    const bool is_wide = tiling_.kernel == Kernel::Matrix && sizes_.rows > tiling_.matrix.m;
    add_chunks(shader, "mask", mask, is_wide ? kVectorBytes / sizes_.mask_bytes : 1);
    shader.define("MASK_BITS", 8L * sizes_.mask_bytes);
  }

  // What tile.glsl needs.
  void add_tile(Shader& shader, std::int64_t row_tiles) const {
    add_chunks(shader, "q", query_, tiling_.chunk);
    add_chunks(shader, "k", by_keys(attention_.key, batch_rank_), tiling_.chunk);
    if (mask_) add_mask(shader, *mask_);
    const double scale = attention_.scale * (mask_ ? 1 : std::numbers::log2e);
    shader.size("scale_bits", std::bit_cast<std::uint32_t>(static_cast<float>(scale)));
    shader.define("ROWS", tiling_.rows);
    shader.define("CAUSAL", attention_.causal ? 1 : 0);
    shader.size("head_size", sizes_.head);
    shader.size("keys", sizes_.keys);
    shader.size("split_keys", tiling_.split_keys);
    shader.divisor("row_tiles", row_tiles);
    if (tiling_.splits > 1) shader.divisor("splits", tiling_.splits);
    if (attention_.causal) {
      shader.divisor("group", group());
      shader.divisor("slabs", slabs());
    }
  }

  void add_matrices(Shader& shader) const {
    shader.define("M", tiling_.matrix.m);
    shader.define("N", tiling_.matrix.n);
    shader.define("K", tiling_.matrix.k);
    shader.define("BFLOAT16", sizes_.dtype == DType::BFloat16 ? 1 : 0);
    shader.define("KEY_GROUPS", tiling_.key_groups);
    shader.define("PASS", tiling_.pass);
    shader.define("STAGE_CHUNKS", tiling_.stage_bytes / kVectorBytes);
  }

  void attend(const Matrices& result) const {
    const std::int64_t row_tiles = ceil_div(sizes_.rows, tiling_.rows);
    Shader shader(launches_, shader_path(tiling_.kernel), tiling_.threads);
    add_softmax(shader, value_, tiling_.chunk, result, tiling_.splits > 1);
    add_tile(shader, row_tiles);
    shader.define("KEYS", tiling_.keys);
    shader.define("HEAD", tiling_.head);
    shader.define("VALUE", tiling_.value);
    tiling_.kernel == Kernel::Matrix ? add_matrices(shader) : shader.define("LANES", tiling_.lanes);
    const std::int64_t scores = sizes_.batch * sizes_.rows * sizes_.keys;
    shader.launch(slabs() * row_tiles, 2 * scores * (sizes_.head + sizes_.value));
  }

  void merge(const Matrices& means, const Matrices& result) const {
    Shader shader(launches_, "kernels/attention/merge.glsl", kLargestHead / kQuad);
    add_softmax(shader, means, kQuad, result, false);
    shader.define("LANES", std::bit_ceil(static_cast<unsigned>(ceil_div(sizes_.value, kQuad))));
    shader.size("splits", tiling_.splits);
    shader.buffer("shares", shares_, Access::Read);
    shader.launch(sizes_.batch * sizes_.rows);
  }

  Launches& launches_;
  const Attention& attention_;
  std::int64_t batch_rank_;
  Matrices query_;
  Matrices value_;
  std::optional<Matrices> mask_;
  AttentionSizes sizes_;
  AttentionTiling tiling_;
  BufferId shares_ = 0;  // each split's top and sum, for each row
};

}  // namespace

void plan_attention(Launches& launches, const Attention& attention) {
  Planner(launches, attention).plan();
}

}  // namespace pumice::kernels
