// Fusion walks from the outputs back to the inputs. When it reaches a node, every kernel that reads
// the node is known, so it can compute the node inside them or give it a kernel of its own. A node
// that nothing reads is never computed.
#include "graph/fusion.h"

#include <algorithm>
#include <ranges>

namespace pumice::graph {
namespace {

using kernels::kColumn;
using kernels::kRow;
using State = Use::State;

// Past this, a kernel's registers and compile time cost more than fusion saves.
constexpr std::size_t kMostUses = 96;
constexpr std::size_t kUsualUses = 24;

// What computing a node again in each of its readers may cost, where a map counts 1.
constexpr int kLoadCost = 4;
constexpr int kMostRepeatedCost = 7;

// A use, and the kernel that it is in.
struct Reader {
  Step* step;
  Site* site;
  int use;

  Use& get() const { return site->uses[use]; }
  bool is_in_stores() const { return site == &step->site; }
};

struct Facts {
  SmallVector<Reader, 2> readers;  // those that load it
  bool is_output = false;
  int repeated_cost = kMostRepeatedCost + 1;
  int users = 0;
  bool follows_kernel = false;  // it is a primitive, or could be part of the epilogue of one
  std::int64_t row_length = 0;  // of the reduction whose results it transforms
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : passes_(graph.passes()), facts_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) {
      for (const Value& input : node.inputs) ++facts_[input.node->id].users;
    }
    for (const Node& node : graph.nodes()) learn(node);
    for (const Node* output : graph.outputs()) facts_[output->id].is_output = true;
    for (const Node& node : std::views::reverse(graph.nodes())) place(node);
  }

  std::deque<Step> steps() && { return std::move(steps_); }

 private:
  void learn(const Node& node) {
    Facts& facts = facts_[node.id];
    if (!is_computed(node)) facts.repeated_cost = node.as<Input>() ? kLoadCost : 0;
    if (const auto* reduce = node.as<Reduce>()) {
      facts.row_length = numel(pick(node.inputs[0].sizes(), reduce->dims));
    }
    facts.follows_kernel = node.as<Kernel>() && !node.as<Kernel>()->extra;
    if (!node.as<Map>()) return;
    int cost = 1;
    for (const Value& input : node.inputs) {
      const Facts& source = facts_[input.node->id];
      cost += source.repeated_cost;
      if (input.node->layout.numel() == node.layout.numel()) {
        facts.row_length = std::max(facts.row_length, source.row_length);
        facts.follows_kernel |=
            source.follows_kernel && source.users == 1 && input.layout.is_dense();
      }
    }
    facts.repeated_cost = std::min(cost, facts.repeated_cost);
  }

  bool is_needed(const Node& node) const {
    const Facts& facts = facts_[node.id];
    return node.layout.numel() > 0 &&
           (facts.is_output || !facts.readers.empty() || !passes_.dead_code);
  }

  bool has_needed_extra(const Node& node) const {
    const auto* kernel = node.as<Kernel>();
    return kernel != nullptr && kernel->extra != nullptr && is_needed(*kernel->extra);
  }

  void place(const Node& node) {
    if (const auto* write = node.as<Write>()) return put(node, *write->target, 0, write->region, 0);
    if (!is_computed(node) || node.as<Extra>()) return;
    if (!is_needed(node) && !has_needed_extra(node)) return;
    if (const auto* assemble = node.as<Assemble>()) {
      // Steps are made last first.
      const int pieces = static_cast<int>(assemble->regions.size());
      for (int i = pieces - 1; i >= 0; --i) {
        put(node, node, i, assemble->regions[i],
            i + 1 == pieces ? assemble->scatter.steps.size() : 0);
      }
      return;
    }

    auto& readers = facts_[node.id].readers;
    if (!facts_[node.id].is_output && !has_needed_extra(node) && is_worth_inlining(node)) {
      const auto is_absorbed = [&](const Reader& reader) { return absorb(reader); };
      readers.erase(std::ranges::remove_if(readers, is_absorbed).begin(), readers.end());
      if (readers.empty()) return;
    }
    const bool is_stored = is_needed(node);
    std::optional<Reader> host = find_host(node);
    if (!host || !absorb(*host)) {
      Step& step = new_step(node, node.layout.sizes);
      step.site.uses.push_back({&node, {node.layout.strides}});
      host = {&step, &step.site, 0};
      absorb(*host);
    }
    if (is_stored) store(*host->site, node, host->get().at, host->use);
  }

  bool is_worth_inlining(const Node& node) const {
    const Facts& facts = facts_[node.id];
    if (!passes_.fusion || facts.readers.empty()) return false;
    if (facts.readers.size() == 1 || is_widening(node) || facts.repeated_cost <= kMostRepeatedCost)
      return true;
    // Twice in one kernel is how a rotation reads its two halves.
    return node.as<Map>() && facts.readers.size() == 2 &&
           facts.readers[0].site == facts.readers[1].site;
  }

  // The first reader, if it meets each element once, can store the node for the later ones.
  std::optional<Reader> find_host(const Node& node) {
    const Facts& facts = facts_[node.id];
    if (!passes_.fusion || facts.readers.empty() || has_needed_extra(node)) return std::nullopt;
    const auto position = [](const Reader& reader) { return reader.step->position; };
    const Reader first = std::ranges::min(facts.readers, {}, position);
    if (std::ranges::count(facts.readers, position(first), position) > 1) return std::nullopt;
    if (!first.is_in_stores() || !first.site->covers(first.use)) return std::nullopt;
    const Dims still = first.site->still_dims(first.use);
    if (!still.empty() && !claim_columns(*first.step, still, facts.row_length)) return std::nullopt;
    return first;
  }

  Step& new_step(const Node& node, const Shape& sizes) {
    Step& step = steps_.emplace_front(node.id, Site(sizes));
    step.site.uses.reserve(kUsualUses);
    return step;
  }

  // A step that puts one of a node's inputs in a region of `target`, displaced by those after it.
  void put(const Node& node, const Node& target, int input, const Layout& region, int indices) {
    if (region.numel() == 0) return;
    Step& step = new_step(node, region.sizes);
    SmallVector<int, 3> lookups;
    for (int i = 1; i <= indices; ++i)
      lookups.push_back(read(step, step.site, node.inputs[input + i]));
    const int value = read(step, step.site, node.inputs[input]);
    store(step.site, target, {region.strides, region.offset}, value);
    step.site.uses.back().inputs = lookups;
    step.scatters = indices > 0;
  }

  static void store(Site& site, const Node& target, Placement at, int value) {
    site.stores.push_back({static_cast<int>(site.uses.size()), value});
    site.uses.push_back({&target, std::move(at), State::Target});
  }

  int read(Step& step, Site& site, const Value& value) {
    return read(step, site, *value.node, {value.strides(), value.layout.offset});
  }

  int read(Step& step, Site& site, const Node& node, Placement at, State state = State::Loaded) {
    for (std::int64_t dim = 0; dim < site.rank(); ++dim) {
      if (site.sizes[dim] == 1) at.strides[dim] = 0;
    }
    auto& readers = facts_[node.id].readers;
    for (const Reader& reader : readers) {
      const bool is_same = reader.site == &site && reader.get().at == at;
      if (is_same && state == State::Loaded && reader.get().state == state) return reader.use;
    }
    readers.push_back({&step, &site, static_cast<int>(site.uses.size())});
    site.uses.push_back({&node, std::move(at), state});
    return readers.back().use;
  }

  // Computes a node inside a reader's kernel, if it can be.
  bool absorb(const Reader& reader) {
    const Node& node = *reader.get().node;
    if (reader.get().state == State::Indexed || reader.site->uses.size() > kMostUses) return false;
    if (node.as<Map>() || node.as<Gather>()) {
      // A primitive that cannot join this kernel should round its own results before it stores
      // them.
      const bool is_taken = reader.step->primitive != nullptr || !reader.step->reductions.empty();
      if (is_taken && facts_[node.id].follows_kernel && node.dtype != widened(node.dtype))
        return false;
      return (reader.is_in_stores() || reader.step->primitive->fuses_inputs()) &&
             absorb_map(reader, node);
    }
    const Step& step = *reader.step;
    if (!reader.is_in_stores() || step.primitive != nullptr || step.scatters ||
        reader.get().is_index) {
      return false;
    }
    return node.as<Reduce>() ? absorb_reduce(reader, node) : absorb_kernel(reader, node);
  }

  bool absorb_map(const Reader& reader, const Node& node) {
    Site& site = *reader.site;
    const Dims order = node.layout.order();
    SmallVector<Placement, 3> placements;
    while (placements.size() < node.inputs.size()) {
      const Layout& input = node.inputs[placements.size()].layout;
      const std::int64_t rank = site.rank();
      std::optional<Placement> at =
          site.compose(reader.get().at, collapse(input.sizes, input.strides, order), input.offset);
      if (!at) return false;
      // A split outdates the placements so far.
      site.rank() == rank ? placements.push_back(std::move(*at)) : placements.clear();
    }
    for (std::size_t i = 0; i < placements.size(); ++i) {
      const State state = node.as<Gather>() && i == 0 ? State::Indexed : State::Loaded;
      const int input = read(*reader.step, site, *node.inputs[i].node, placements[i], state);
      reader.get().inputs.push_back(input);
      site.uses[input].is_index |= reader.get().is_index || (node.as<Gather>() && i > 0);
    }
    reader.get().state = State::Computed;
    return true;
  }

  // Makes these dims the step's columns, or sees that they are.
  static bool claim_columns(Step& step, const Dims& dims, std::int64_t length) {
    Site& site = step.site;
    if (step.primitive != nullptr || numel(pick(site.sizes, dims)) != length) return false;
    Dims origins(site.sizes.size(), kRow);
    for (const std::int64_t dim : dims) origins[dim] = kColumn;
    if (step.has_rows) return site.origins == origins;
    site.origins = origins;
    return step.has_rows = true;
  }

  bool absorb_reduce(const Reader& reader, const Node& node) {
    Step& step = *reader.step;
    Site& site = step.site;
    const Reduce& reduce = *node.as<Reduce>();
    const Layout& input = node.inputs[0].layout;
    const std::int64_t length = facts_[node.id].row_length;
    const Modes rows = collapse(input.sizes, input.strides, other_dims(reduce.dims, input.rank()));
    Modes modes = collapse(input.sizes, input.strides, reduce.dims);

    if (!site.compose(reader.get().at, rows, 0)) return false;
    if (!step.has_rows && site.still_dims(reader.use).empty()) {
      Shape columns;
      for (const Mode& mode : std::views::reverse(modes)) columns.push_back(mode.size);
      site.extend(columns, kColumn);
    }
    const Dims columns = site.still_dims(reader.use);
    if (!claim_columns(step, columns, length)) return false;

    // Number the input's elements row by row, and follow that numbering into the input.
    Placement numbered = reader.get().at;
    numbered.offset *= length;
    for (std::int64_t& stride : numbered.strides) stride *= length;
    const Strides along_row = Layout::contiguous(pick(site.sizes, columns)).strides;
    for (std::size_t i = 0; i < columns.size(); ++i) numbered.strides[columns[i]] = along_row[i];
    modes.insert(modes.end(), rows.begin(), rows.end());
    const std::optional<Placement> at = site.compose(numbered, modes, input.offset);
    if (!at) return false;

    // Nodes arrive last first, and a value may only use earlier results.
    for (Use& use : site.uses) ++use.result;
    site.values.insert(site.values.begin(), read(step, site, *node.inputs[0].node, *at));
    step.reductions.insert(step.reductions.begin(), reduce.reduction);
    reader.get().state = State::Result;
    reader.get().result = 0;
    return true;
  }

  // Turns a map into the epilogue of a primitive.
  bool absorb_kernel(const Reader& reader, const Node& node) {
    Step& step = *reader.step;
    const bool is_one_to_one =
        step.site.covers(reader.use) && step.site.still_dims(reader.use).empty();
    if (!step.reductions.empty() || !is_one_to_one || !adopt_dims(reader, node.layout))
      return false;
    reader.get().state = State::Result;
    step.primitive = node.as<Kernel>()->primitive.get();

    for (const Value& input : node.inputs) {
      Site& site = step.inputs.emplace_back(input.sizes());
      site.values.push_back(read(step, site, input));
    }
    if (const Node* extra = node.as<Kernel>()->extra) {
      Site& site = step.extra.emplace(extra->layout.sizes);
      site.uses.push_back({extra, {extra->layout.strides}, State::Result});
      if (is_needed(*extra)) store(site, *extra, site.uses[0].at, 0);
    }
    return true;
  }

  // Arranges a site's dims as parts of the dims of a layout that the reader covers.
  static bool adopt_dims(const Reader& reader, const Layout& layout) {
    Site& site = *reader.site;
    Modes modes;
    Dims logical;
    for (const Dims order = layout.order(); const std::int64_t dim : std::views::reverse(order)) {
      if (layout.sizes[dim] == 1) continue;
      modes.push_back({layout.sizes[dim], layout.strides[dim]});
      logical.push_back(dim);
    }
    if (!site.compose(reader.get().at, modes, 0)) return false;

    const Strides& strides = reader.get().at.strides;
    Dims dims;
    for (std::int64_t dim = 0; dim < site.rank(); ++dim) {
      if (site.sizes[dim] == 1) continue;
      const auto outside = std::ranges::upper_bound(modes, strides[dim], {}, &Mode::stride);
      site.origins[dim] = logical[outside - modes.begin() - 1];
      dims.push_back(dim);
    }
    std::ranges::sort(
        dims, {}, [&](std::int64_t dim) { return std::pair(site.origins[dim], -strides[dim]); });
    site.reorder(dims);
    return true;
  }

  Passes passes_;
  std::vector<Facts> facts_;  // by node
  std::deque<Step> steps_;
};

}  // namespace

std::deque<Step> fuse(const Graph& graph) { return Fuser(graph).steps(); }

}  // namespace pumice::graph
