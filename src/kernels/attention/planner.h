// What the planners of attention and of its gradients share: filling the holes of tile.glsl.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "kernels/attention/attention.h"
#include "kernels/attention/tiling.h"
#include "kernels/shader.h"

namespace pumice::kernels {

// The kernels write results, read masks and merge splits in fours.
inline constexpr int kQuad = 4;

// A body as the kernels see it: a batch of matrices, or of vectors.
struct Matrices {
  Body body;
  Axes axes;

  DType dtype() const { return body.values.back().dtype(); }
  std::int64_t extent(int axis) const { return body.extent(axes[axis]); }
  // An accessor for chunks of each row, or for its elements if it is not whole chunks. An
  // output that nobody reads gets none.
  void add_to(Shader& shader, std::string_view name, int chunk = 1) const;
};

// For a body of [batch..., keys, size].
Matrices by_keys(const Body& body, std::int64_t batch_rank);
// For a body of [batch..., group, queries, size].
Matrices by_queries(const Body& body, std::int64_t batch_rank);
// For a body of [batch..., group, queries].
Matrices for_queries(const Body& body, std::int64_t batch_rank);

class AttentionPlanner {
 public:
  // Calls `plan` with a planner for the likeliest tiling, or for each that a tuner tries.
  static void choose(Launches& launches, const Attention& attention, AttentionPass pass,
                     const std::function<void(const AttentionPlanner&)>& plan);

 protected:
  std::int64_t slabs() const { return sizes_.batch * tiling_.splits; }

  // What softmax.glsl and finish.glsl need.
  void add_softmax(Shader& shader) const;
  // Adds the operands and all that tile.glsl and products.glsl need, and launches.
  void launch_tiles(Shader& shader) const;

  Launches& launches_;
  const Attention& attention_;
  std::int64_t batch_rank_;
  Matrices query_;
  Matrices value_;
  std::optional<Matrices> mask_;
  AttentionSizes sizes_;
  AttentionTiling tiling_{};

 private:
  AttentionPlanner(Launches& launches, const Attention& attention, AttentionPass pass);

  std::int64_t group() const { return query_.body.extent(query_.body.dims_of({batch_rank_})); }
  AttentionSizes find_sizes(AttentionPass pass) const;
  void add_tile(Shader& shader) const;
  void add_cache(Shader& shader) const;
  void add_dropout(Shader& shader) const;
  void add_products(Shader& shader) const;
};

}  // namespace pumice::kernels
