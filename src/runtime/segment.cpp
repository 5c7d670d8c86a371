#include "runtime/segment.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/random.h"
#include "runtime/lowering.h"
#include "runtime/random_state.h"
#include "runtime/read_back.h"

namespace pumice::runtime {
namespace {

// The values that exist before a statement, and that it or a later one needs.
std::vector<Ref> live_refs(const Script& script, const Segment::Start& start,
                           std::size_t position) {
  std::vector<Ref> refs = start.refs;
  for (std::size_t i = start.position; i < position; ++i) {
    refs.insert(refs.end(), script.statements[i].results.begin(),
                script.statements[i].results.end());
  }
  std::erase_if(refs, [&](Ref ref) { return std::cmp_less(script.last_use[ref.id], position); });
  return refs;
}

// "matmul/tiled" for "kernels/matmul/tiled.glsl".
std::string kernel_name(std::string_view path) {
  const std::size_t first = path.find('/') + 1;
  return std::string(path.substr(first, path.rfind('.') - first));
}

}  // namespace

Lowered lower_segment(graph::Graph& graph, const Script& script, const Segment::Start& start,
                      const Signature& signature) {
  Lowering lowering(script, graph, start.refs, signature.arguments(graph));
  graph.answer = start.answer;
  const std::size_t end = lowering.lower_from(start.position);

  Lowered lowered;
  auto& [outputs, next] = lowered;
  if (const std::optional<graph::Value>& question = lowering.question()) {
    next = Segment::Start{end, live_refs(script, start, end)};
    for (const Ref ref : next->refs) {
      outputs.push_back(lowering.output({.term = {ref}, .keeps_strides = true}));
    }
    const auto index = static_cast<int>(graph.outputs().size());
    const graph::Value number = to_read_back(*question);
    outputs.emplace_back(Outcome::View{number.dtype(), graph.output(number), false, index});
  } else {
    for (const Program::Output& output : script.outputs) outputs.push_back(lowering.output(output));
  }
  lowering.write_inputs();
  return lowered;
}

Segment::Segment(gpu::Device& device, const Script& script, const graph::Passes& passes,
                 graph::ConstantPool& pool, const Start& start, const Signature& signature)
    : device_(device), is_replayed_(passes.replay) {
  graph::Graph graph(script.default_float, passes);
  Lowered lowered = lower_segment(graph, script, start, signature);
  outputs_ = std::move(lowered.outputs);
  next_ = std::move(lowered.next);
  draws_ = count_draws(graph);
  for (const graph::Node* output : graph.outputs()) {
    output_bytes_.push_back(output->layout.numel() * size_of(output->dtype));
  }

  std::unordered_map<int, int> buffer_of;  // by the name of an input
  for (int i = 0; const graph::Node* input : graph.inputs())
    buffer_of[input->as<graph::Input>()->name] = i++;
  for (auto& constant :
       passes.folding ? pool.fold(graph) : std::vector<std::shared_ptr<graph::Constant>>()) {
    Folded& folded = folded_.emplace_back(Folded{std::move(constant)});
    for (const int name : folded.constant->sources()) folded.sources.push_back(buffer_of.at(name));
  }
  replay_.emplace(device, graph);
}

Outcome Segment::run(Signature& signature, Report* report, bool timed) {
  if (draws_ > 0) default_random_state(device_.index())->supply(draws_, signature);
  auto& buffers = signature.buffers;
  met_new_weights_ = false;
  for (const auto& [constant, indices] : folded_) {
    SmallVector<gpu::Span> sources;
    for (const int index : indices) sources.push_back(buffers[index]);
    met_new_weights_ |= constant->refresh({sources.data(), sources.size()});
    buffers.push_back(constant->data());
  }
  Outcome outcome{.outputs = outputs_};
  for (const std::uint64_t bytes : output_bytes_) {
    outcome.buffers.push_back(bytes > 0 ? device_.allocate(bytes) : nullptr);
    buffers.push_back({outcome.buffers.back().get(), 0, bytes});
  }

  const std::span<const gpu::Span> all(buffers.data(), buffers.size());
  const std::span<const Scalar> parameters(signature.parameters.data(),
                                           signature.parameters.size());
  met_new_weights_ |= replay_->has_moved(all);
  std::vector<double> end_times;
  if (is_replayed_) {
    replay_->run(all, parameters, timed ? &end_times : nullptr);
  } else {
    check(!timed, "launches can only be timed with the replay pass");
    replay_->plan().run(all, parameters);
  }
  if (report != nullptr) describe(end_times, *report);
  return outcome;
}

void Segment::describe(const std::vector<double>& end_times, Report& report) const {
  const graph::Plan& plan = replay_->plan();
  const auto end_of = [](const Report::Launch& launch) {
    return launch.start_us + launch.duration_us;
  };
  const double origin = report.launches.empty() ? 0 : end_of(report.launches.back());
  for (std::size_t i = 0; const kernels::Launch& launch : plan.launches()) {
    Report::Launch& row = report.launches.emplace_back(
        Report::Launch{kernel_name(launch.shader),
                       {launch.operators.begin(), launch.operators.end()},
                       launch.grid[0] * launch.grid[1]});
    for (const auto& range : launch.reads) row.bytes += range.size;
    for (const auto& range : launch.writes) row.bytes += range.size;
    if (end_times.empty()) continue;
    row.start_us = origin + (i > 0 ? end_times[i - 1] : 0);
    row.duration_us = origin + end_times[i++] - row.start_us;
  }
  for (const auto& [role, origin, dtype, sizes] : plan.images()) {
    report.images.push_back({std::string(role), std::string(origin), dtype, sizes});
  }
  report.arena_bytes = std::max(report.arena_bytes, plan.arena().bytes);
  report.peak_live_bytes = std::max(report.peak_live_bytes, plan.arena().peak_live_bytes);
  for (const Folded& folded : folded_) report.folded_bytes += folded.constant->data().size;
}

}  // namespace pumice::runtime
