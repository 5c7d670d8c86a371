#include "kernels/attention/attention.h"
#include "kernels/attention/planner.h"

namespace pumice::kernels {
namespace {

class BackwardPlanner : AttentionPlanner {
 public:
  explicit BackwardPlanner(const AttentionPlanner& planner) : AttentionPlanner(planner) {}

  void plan(const AttentionGradient& gradient, const Body& heads, const Body* values) {
    Shader shader(launches_, "kernels/attention/backward.glsl", tiling_.threads);
    by_queries(gradient.result, batch_rank_).add_to(shader, "gradient", tiling_.chunk);
    const bool is_transposed = values != nullptr;
    const int width = is_transposed ? kQuad : 1;
    for_queries(gradient.logsumexp, batch_rank_).add_to(shader, "logsumexp", width);
    for_queries(gradient.overlap, batch_rank_).add_to(shader, "overlap", width);
    (is_transposed ? by_keys : by_queries)(heads, batch_rank_).add_to(shader, "heads", kQuad);
    if (is_transposed) by_keys(*values, batch_rank_).add_to(shader, "values", kQuad);
    launch_tiles(shader);
  }
};

}  // namespace

void plan_query_gradient(Launches& launches, const Attention& attention,
                         const AttentionGradient& gradient, const Body& query) {
  const auto plan = [&](const auto& planner) {
    BackwardPlanner(planner).plan(gradient, query, nullptr);
  };
  AttentionPlanner::choose(launches, attention, AttentionPass::QueryGradients, plan);
}

void plan_key_gradients(Launches& launches, const Attention& attention,
                        const AttentionGradient& gradient, const Body& key, const Body& value) {
  const auto plan = [&](const auto& planner) {
    BackwardPlanner(planner).plan(gradient, key, &value);
  };
  AttentionPlanner::choose(launches, attention, AttentionPass::KeyGradients, plan);
}

}  // namespace pumice::kernels
