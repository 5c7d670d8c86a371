#include "graph/storage.h"

#include <algorithm>

#include "graph/images.h"

namespace pumice::graph {
namespace {

using State = Use::State;

// Whether two uses meet the same places in the same order, each once.
bool is_in_step(const Site& site, const Use& use, const Site& other_site, const Use& other) {
  const Modes a = collapse(site.sizes, use.at.strides, all_dims(site.rank()));
  const Modes b = collapse(other_site.sizes, other.at.strides, all_dims(other_site.rank()));
  const auto same = [](Mode x, Mode y) {
    return x.size == y.size && x.stride == y.stride && x.stride != 0;
  };
  return use.state != State::Indexed && other.inputs.empty() && use.at.offset == other.at.offset &&
         std::ranges::equal(a, b, same);
}

// In a step that only copies, these are the source and the target.
const Use& source_of(const Step& step) { return step.site.uses[step.site.stores[0].value]; }
const Use& target_of(const Step& step) { return step.site.uses[step.site.stores[0].target]; }

bool copies_in_step(const Step& step) {
  return step.primitive == nullptr && step.site.stores.size() == 1 &&
         source_of(step).state == State::Loaded &&
         is_in_step(step.site, source_of(step), step.site, target_of(step));
}

}  // namespace

Storage::Storage(const Graph& graph, std::deque<Step>& steps, kernels::Launches& launches)
    : launches_(launches),
      older_(graph.nodes().size()),
      is_overwritten_(graph.nodes().size()),
      buffers_(graph.nodes().size()) {
  for (std::size_t i = 0; graph.passes().in_place && i < steps.size(); ++i) {
    if (copies_in_step(steps[i]) && can_share(graph, steps, i)) {
      older_[target_of(steps[i]).node->id] = source_of(steps[i]).node;
      is_overwritten_[source_of(steps[i]).node->id] = true;
    }
  }
  std::erase_if(steps, [&](const Step& step) {
    return copies_in_step(step) && &home(*source_of(step).node) == &home(*target_of(step).node);
  });
  for (const Node* input : graph.inputs()) buffer(*input);
  for (const Node* output : graph.outputs()) buffer(*output);
}

kernels::BufferId Storage::buffer(const Node& node) {
  std::optional<kernels::BufferId>& id = buffers_[home(node).id];
  if (!id) id = launches_.add_buffer(node.layout.numel() * size_of(node.dtype));
  return *id;
}

int Storage::alignment(const Node& node) const {
  const auto* input = home(node).as<Input>();
  return input != nullptr ? input->alignment : kernels::kVectorBytes;
}

// Nothing orders a kernel's stores with its own loads of texels.
bool Storage::is_image(const Node& node) const {
  return !is_overwritten_[home(node).id] && suits_image(node, launches_.capabilities);
}

std::vector<const Node*> Storage::arrays(const Graph& graph) const {
  std::vector<const Node*> nodes(launches_.buffer_bytes.size());
  for (const Node& node : graph.nodes()) {
    if (const std::optional<kernels::BufferId> id = buffers_[node.id]) nodes[*id] = &node;
  }
  return nodes;
}

const Node& Storage::home(const Node& node) const {
  const Node* oldest = &node;
  while (older_[oldest->id] != nullptr) oldest = older_[oldest->id];
  return *oldest;
}

// Whether a step reads the memory of `array`, other than in step with its own store to `target`.
bool Storage::reads(const Step& step, const Node& array, const Step* writer,
                    const Use* target) const {
  const auto site_reads = [&](const Site& site, bool may_be_in_step) {
    return std::ranges::any_of(site.uses, [&](const Use& use) {
      if (use.state != State::Loaded && use.state != State::Indexed) return false;
      if (&home(*use.node) != &home(array)) {
        const auto* input = use.node->as<Input>();
        return input != nullptr && input->shadowed;
      }
      return !may_be_in_step || !is_in_step(site, use, writer->site, *target);
    });
  };
  const auto input_reads = [&](const Site& site) {
    return site_reads(site, &step == writer && step.primitive->runs_in_place());
  };
  return site_reads(step.site, &step == writer) || std::ranges::any_of(step.inputs, input_reads);
}

// Whether the step copies all of an old version into an assembly that could overwrite it instead.
bool Storage::can_share(const Graph& graph, const std::deque<Step>& steps, std::size_t copy) const {
  const Node& old = *source_of(steps[copy]).node;
  const Node& assembly = *target_of(steps[copy]).node;
  const auto* assemble = assembly.as<Assemble>();
  if (assemble == nullptr || assemble->regions.size() != 2 || &old != assembly.inputs[0].node ||
      assemble->regions[0].numel() != assembly.layout.numel() ||
      old.layout.numel() != assembly.layout.numel() || !is_in_memory(old)) {
    return false;
  }
  // An output must be new memory, and only an input that the graph writes may change.
  const auto is_output = [&](const Node& node) {
    return std::ranges::count(graph.outputs(), &node);
  };
  if (is_output(old)) return false;
  if (home(old).as<Input>() && (is_output(assembly) || !graph.is_written(home(old)))) return false;

  const Step* piece = copy + 1 < steps.size() && steps[copy + 1].position == assembly.id
                          ? &steps[copy + 1]
                          : nullptr;
  const auto is_target = [&](const Use& use) { return use.node == &assembly; };
  const Use* target =
      piece != nullptr ? &*std::ranges::find_if(piece->site.uses, is_target) : nullptr;
  return std::none_of(steps.begin() + copy + 1, steps.end(),
                      [&](const Step& step) { return reads(step, old, piece, target); });
}

bool Storage::overwrites_too_soon(const std::deque<Step>& steps, std::size_t writer,
                                  const Site::Store& store) const {
  const Use& target = steps[writer].site.uses[store.target];
  return target.node->as<Input>() &&
         std::any_of(steps.begin() + writer, steps.end(), [&](const Step& step) {
           return reads(step, *target.node, &steps[writer], &target);
         });
}

}  // namespace pumice::graph
