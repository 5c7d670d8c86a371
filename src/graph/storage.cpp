#include "graph/storage.h"

#include <algorithm>
#include <ranges>
#include <utility>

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

bool is_read(const Use& use) { return use.state == State::Loaded || use.state == State::Indexed; }
bool is_shadowed(const Node& node) { return node.as<Input>() && node.as<Input>()->shadowed; }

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
    : launches_(launches), arrays_(graph.nodes().size()) {
  for (const Node* output : graph.outputs()) arrays_[output->id].is_output = true;
  for (const Node* write : graph.writes())
    arrays_[write->as<Write>()->target->id].is_written = true;
  find_last_reads(steps);
  for (std::size_t i = 0; graph.passes().in_place && i < steps.size(); ++i) {
    if (copies_in_step(steps[i]) && can_share(steps, i)) {
      arrays_[target_of(steps[i]).node->id].home = &home(*source_of(steps[i]).node);
      arrays_[source_of(steps[i]).node->id].is_overwritten = true;
    }
  }
  std::erase_if(steps, [&](const Step& step) {
    return copies_in_step(step) && &home(*source_of(step).node) == &home(*target_of(step).node);
  });
  find_last_reads(steps);
  for (const Node* input : graph.inputs()) buffer(*input);
  for (const Node* output : graph.outputs()) buffer(*output);
}

kernels::BufferId Storage::buffer(const Node& node) {
  std::optional<kernels::BufferId>& id = arrays_[home(node).id].buffer;
  if (!id) id = launches_.add_buffer(node.layout.numel() * size_of(node.dtype));
  return *id;
}

int Storage::alignment(const Node& node) const {
  const auto* input = home(node).as<Input>();
  return input != nullptr ? input->alignment : kernels::kVectorBytes;
}

// Nothing orders a kernel's stores with its own loads of texels.
bool Storage::is_image(const Node& node) const {
  const Array& array = arrays_[node.id];
  return !arrays_[home(node).id].is_overwritten && !array.is_output && !array.is_written &&
         suits_image(node, launches_.capabilities);
}

std::vector<const Node*> Storage::arrays(const Graph& graph) const {
  std::vector<const Node*> nodes(launches_.buffer_bytes.size());
  for (const Node& node : graph.nodes()) {
    if (const std::optional<kernels::BufferId> id = arrays_[node.id].buffer) nodes[*id] = &node;
  }
  return nodes;
}

const Node& Storage::home(const Node& node) const {
  const Node* const home = arrays_[node.id].home;
  return *(home != nullptr ? home : &node);
}

void Storage::find_last_reads(const std::deque<Step>& steps) {
  for (Array& array : arrays_) array.last_read = -1;
  last_shadowed_read_ = -1;
  for (std::int64_t i = 0; i < std::ssize(steps); ++i) {
    const auto note = [&](const Site& site) {
      for (const Use& use : site.uses | std::views::filter(is_read)) {
        arrays_[home(*use.node).id].last_read = i;
        if (is_shadowed(*use.node)) last_shadowed_read_ = i;
      }
    };
    note(steps[i].site);
    std::ranges::for_each(steps[i].inputs, note);
  }
}

bool Storage::is_read_after(std::size_t step, const Node& array) const {
  return std::cmp_greater(std::max(arrays_[array.id].last_read, last_shadowed_read_), step);
}

// Whether a step reads the memory of `array`, other than in step with its own store to `target`.
bool Storage::reads_out_of_step(const Step& writer, const Node& array, const Use& target) const {
  const auto site_reads = [&](const Site& site, bool may_be_in_step) {
    return std::ranges::any_of(site.uses | std::views::filter(is_read), [&](const Use& use) {
      if (&home(*use.node) != &home(array)) return is_shadowed(*use.node);
      return !may_be_in_step || !is_in_step(site, use, writer.site, target);
    });
  };
  const auto input_reads = [&](const Site& site) {
    return site_reads(site, writer.primitive->runs_in_place());
  };
  return site_reads(writer.site, true) || std::ranges::any_of(writer.inputs, input_reads);
}

// Whether the step copies all of an old version into an assembly that could overwrite it instead.
bool Storage::can_share(const std::deque<Step>& steps, std::size_t copy) const {
  const Node& old = *source_of(steps[copy]).node;
  const Node& assembly = *target_of(steps[copy]).node;
  const auto* assemble = assembly.as<Assemble>();
  if (assemble == nullptr || assemble->regions.size() != 2 || &old != assembly.inputs[0].node ||
      assemble->regions[0].numel() != assembly.layout.numel() ||
      old.layout.numel() != assembly.layout.numel() || !is_in_memory(old)) {
    return false;
  }
  // An output must be new memory, and only an input that the graph writes may change.
  if (arrays_[old.id].is_output) return false;
  if (home(old).as<Input>() &&
      (arrays_[assembly.id].is_output || !arrays_[home(old).id].is_written)) {
    return false;
  }

  if (copy + 1 == steps.size() || steps[copy + 1].position != assembly.id) {
    return !is_read_after(copy, old);
  }
  const Step& piece = steps[copy + 1];
  const Use& target = *std::ranges::find(piece.site.uses, &assembly, &Use::node);
  return !is_read_after(copy + 1, old) && !reads_out_of_step(piece, old, target);
}

bool Storage::overwrites_too_soon(const std::deque<Step>& steps, std::size_t writer,
                                  const Site::Store& store) const {
  const Use& target = steps[writer].site.uses[store.target];
  return target.node->as<Input>() && (is_read_after(writer, *target.node) ||
                                      reads_out_of_step(steps[writer], *target.node, target));
}

}  // namespace pumice::graph
