#include "kernels/attention/attention.h"

#include "kernels/attention/planner.h"

namespace pumice::kernels {
namespace {

constexpr int kMergeThreads = 64;

class ForwardPlanner : AttentionPlanner {
 public:
  ForwardPlanner(const AttentionPlanner& planner, const Body& result, const Body* logsumexp)
      : AttentionPlanner(planner), result_(result), logsumexp_(logsumexp) {}

  void plan() const {
    const bool is_vector = tiling_.kernel == AttentionTiling::Kernel::Vector;
    const bool is_split = tiling_.splits > 1;
    const bool merges = is_split && attention_.counts != nullptr;
    Shader shader(launches_,
                  is_vector ? "kernels/attention/vector.glsl" : "kernels/attention/forward.glsl",
                  tiling_.threads);
    shader.define("MERGES", merges);
    if (merges) shader.buffer("counts", attention_.counts->operands[0].id, Access::Write);
    if (merges || !is_split) add_results(shader);
    if (!is_split) return launch_tiles(shader);

    const Shape sizes{sizes_.batch, sizes_.rows, tiling_.splits, tiling_.value + kQuad};
    const BufferId partials = launches_.scratch(DType::Float32, sizes).id;
    shader.buffer("partials", partials, Access::Write);
    launch_tiles(shader);
    if (!merges) merge(partials);
  }

 private:
  void add_results(Shader& shader) const {
    by_queries(result_, batch_rank_).add_to(shader, "result", kQuad);
    if (logsumexp_ != nullptr) for_queries(*logsumexp_, batch_rank_).add_to(shader, "logsumexp");
  }

  void merge(BufferId partials) const {
    Shader shader(launches_, "kernels/attention/merge.glsl", kMergeThreads);
    const std::int64_t lines = sizes_.batch * sizes_.rows;
    add_results(shader);
    add_softmax(shader);
    shader.size("lines", lines);
    shader.buffer("partials", partials, Access::Read);
    shader.launch(ceil_div(lines * tiling_.value / kQuad, kMergeThreads));
  }

  const Body& result_;
  const Body* logsumexp_;
};

}  // namespace

void plan_attention(Launches& launches, const Attention& attention, const Body& result,
                    const Body* logsumexp) {
  AttentionPlanner::choose(launches, attention, AttentionPass::Forward, [&](const auto& planner) {
    ForwardPlanner(planner, result, logsumexp).plan();
  });
}

}  // namespace pumice::kernels
