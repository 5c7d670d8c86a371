// Fusion walks from the outputs back to the inputs. When it reaches a node, every kernel that reads
// the node is known, so it can compute the node inside them or give it a kernel of its own. A node
// that nothing reads is never computed.
#include "graph/fusion.h"

#include <algorithm>
#include <ranges>

#include "graph/attention.h"
#include "graph/matvec.h"

namespace pumice::graph {
namespace {

using kernels::kColumn;
using kernels::kRow;
using State = Use::State;

// Past this, a kernel's registers and compile time cost more than fusion saves.
constexpr std::size_t kMostUses = 96;
constexpr std::size_t kUsualUses = 24;
constexpr std::size_t kMostJoinedWrites = 5;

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
  // Otherwise, which of the primitive's inputs it is in.
  std::size_t input() const {
    const auto is_site = [&](const Site& other) { return &other == site; };
    return std::ranges::find_if(step->inputs, is_site) - step->inputs.begin();
  }
  // Whether it is in rows that a matvec computes for itself.
  bool is_in_rows() const {
    return !is_in_stores() && site == &step->inputs[0] && computes_its_rows(*step->kernels[0]);
  }
};

struct Facts {
  SmallVector<Reader, 2> readers;  // those that load it
  bool is_output = false;
  int repeated_cost = kMostRepeatedCost + 1;
  int users = 0;
  const Node* kernel = nullptr;  // the primitive that it is, or whose epilogue it could be part of
  int depth = 0;                 // the most primitives on a path to it
  std::int64_t row_length = 0;   // of the reduction whose results it transforms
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
    for (const Value& input : node.inputs) {
      facts.depth =
          std::max(facts.depth, facts_[input.node->id].depth + (node.as<Kernel>() ? 1 : 0));
    }
    if (const auto* extra = node.as<Extra>()) facts.depth = facts_[extra->of->id].depth;
    if (node.as<Kernel>() && !node.as<Kernel>()->extra) facts.kernel = &node;
    if (!node.as<Map>()) return;
    int cost = 1;
    for (const Value& input : node.inputs) {
      const Facts& source = facts_[input.node->id];
      cost += source.repeated_cost;
      if (input.node->layout.numel() == node.layout.numel()) {
        facts.row_length = std::max(facts.row_length, source.row_length);
        if (source.kernel && source.users == 1 && input.layout.is_dense()) {
          facts.kernel = source.kernel;
        }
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
    if (node.as<Write>()) return place_write(node);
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
    const auto absorb_where = [&](const auto& is_wanted) {
      const auto is_absorbed = [&](const Reader& r) { return is_wanted(r) && absorb(r); };
      readers.erase(std::ranges::remove_if(readers, is_absorbed).begin(), readers.end());
    };
    if (passes_.fusion && !readers.empty()) {
      absorb_where([&](const Reader& r) { return r.is_in_rows() && belongs_in_rows(node, r); });
      if (!facts_[node.id].is_output && !has_needed_extra(node)) {
        if (is_worth_inlining(node)) absorb_where(std::not_fn(&Reader::is_in_rows));
        if (readers.empty()) return;
      }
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

  bool is_cheap(const Node& node) const {
    return is_widening(node) || facts_[node.id].repeated_cost <= kMostRepeatedCost;
  }

  // A matvec computes what it would otherwise wait for, even if another kernel computes it too.
  // That leaves out an epilogue, and whatever is ready a primitive earlier.
  bool belongs_in_rows(const Node& node, const Reader& reader) const {
    const Facts& facts = facts_[node.id];
    return is_cheap(node) || (facts.kernel == nullptr &&
                              facts.depth + 1 == facts_[reader.step->kernels[0]->id].depth);
  }

  // Elementwise updates of several arrays, as in an optimizer's step, share a kernel.
  void place_write(const Node& node) {
    const auto& [target, region] = *node.as<Write>();
    const Node& value = *node.inputs[0].node;
    const bool is_elementwise = passes_.fusion && value.as<Map>() && region.numel() > 0 &&
                                facts_[value.id].kernel == nullptr &&
                                facts_[value.id].row_length == 0;
    const auto is_beside = [&](const Node* other) {
      return other->as<Write>()->region == region && other->as<Write>()->target != target;
    };
    if (is_elementwise && !target->as<Input>()->shadowed && !joined_.empty() &&
        joined_.size() < kMostJoinedWrites && joined_.back()->id == node.id + 1 &&
        std::ranges::all_of(joined_, is_beside)) {
      Step& step = steps_.front();
      store(step.site, *target, {region.strides, region.offset},
            read(step, step.site, node.inputs[0]));
    } else {
      put(node, *target, 0, region, 0);
      joined_.clear();
    }
    if (is_elementwise) joined_.push_back(&node);
  }

  bool is_worth_inlining(const Node& node) const {
    const Facts& facts = facts_[node.id];
    if (facts.readers.size() <= 1 || is_cheap(node)) return true;
    // Twice in one kernel is how a rotation reads its two halves. An epilogue is better still.
    return node.as<Map>() && facts.kernel == nullptr && facts.readers.size() == 2 &&
           facts.readers[0].site == facts.readers[1].site;
  }

  // The first reader, if it meets each element once, can store the node for the later ones.
  std::optional<Reader> find_host(const Node& node) {
    const Facts& facts = facts_[node.id];
    if (!passes_.fusion || facts.readers.empty() || has_needed_extra(node)) return std::nullopt;
    // A matvec computes rows so as not to wait for a kernel beside it, which the host may be.
    if (std::ranges::any_of(facts.readers, &Reader::is_in_rows)) return std::nullopt;
    const auto position = [](const Reader& reader) { return reader.step->position; };
    const Reader first = std::ranges::min(facts.readers, {}, position);
    if (std::ranges::count(facts.readers, position(first), position) > 1) return std::nullopt;
    if (!first.is_in_stores() || !first.site->covers(first.use)) return std::nullopt;
    const Dims still = first.site->still_dims(first.use);
    if (still.empty()) return first;
    // Without its reduction, the kernel would compute and store the node once for every column.
    if (is_reduced_before(node, position(first))) return std::nullopt;
    if (!claim_columns(*first.step, still, facts.row_length)) return std::nullopt;
    return first;
  }

  // Whether an earlier step needs the results of a reduction that the node transforms.
  bool is_reduced_before(const Node& node, int position) const {
    const auto is_earlier = [&](const Reader& reader) { return reader.step->position < position; };
    std::vector<const Node*> chain{&node};
    for (std::size_t i = 0; i < chain.size() && i < kMostUses; ++i) {
      if (std::ranges::any_of(facts_[chain[i]->id].readers, is_earlier)) return true;
      if (!chain[i]->as<Map>()) continue;
      for (const Value& input : chain[i]->inputs) {
        if (facts_[input.node->id].row_length > 0) chain.push_back(input.node);
      }
    }
    return false;
  }

  Step& new_step(const Node& node, const Shape& sizes) {
    Step& step = steps_.emplace_front(node.id, Site(sizes));
    step.site.uses.reserve(kUsualUses);
    return step;
  }

  // A step that puts one of a node's inputs in a region of `target`, displaced by those after it.
  void put(const Node& node, const Node& target, int input, const Layout& region, int indices) {
    if (region.numel() == 0) {
      // An empty piece of a kernel's extra output orders the assembly after that kernel.
      const Node& source = *node.inputs[input].node;
      facts_[source.id].is_output |= source.as<Extra>() != nullptr;
      return;
    }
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
    for (int i = 0; state == State::Loaded && i < std::ssize(site.uses); ++i) {
      const Use& use = site.uses[i];
      if (use.node == &node && use.state == state && use.at == at) return i;
    }
    auto& readers = facts_[node.id].readers;
    readers.push_back({&step, &site, static_cast<int>(site.uses.size())});
    site.uses.push_back({&node, std::move(at), state});
    return readers.back().use;
  }

  // Computes a node inside a reader's kernel, if it can be.
  bool absorb(const Reader& reader) {
    const Node& node = *reader.get().node;
    if (reader.get().state == State::Indexed || reader.site->uses.size() > kMostUses) return false;
    const Step& step = *reader.step;
    if (node.as<Map>() || node.as<Gather>()) {
      // A primitive that cannot join this kernel should round its own results before it stores
      // them.
      const Node* kernel = facts_[node.id].kernel;
      const bool is_taken = step.primitive != nullptr || !step.reductions.empty();
      if (is_taken && kernel && !is_twin(reader, *kernel) && node.dtype != widened(node.dtype)) {
        return false;
      }
      return (reader.is_in_stores() || reader.is_in_rows() || step.primitive->fuses_inputs() ||
              reads_through(*step.kernels[0], reader.input(), node)) &&
             absorb_map(reader, node);
    }
    if (step.scatters || reader.get().is_index) return false;
    if (!reader.is_in_stores()) return node.as<Reduce>() && absorb_row_sum(reader, node);
    if (is_twin(reader, node)) return absorb_twin(reader, node);
    if (step.primitive != nullptr) return false;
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

  // The modes that lead from a reduction's rows, or from its columns, into its input.
  static Modes modes_of(const Node& reduction, std::int64_t origin) {
    const Layout& input = reduction.inputs[0].layout;
    const Dims& dims = reduction.as<Reduce>()->dims;
    return collapse(input.sizes, input.strides,
                    origin == kColumn ? dims : other_dims(dims, input.rank()));
  }

  bool absorb_reduce(const Reader& reader, const Node& node) {
    Step& step = *reader.step;
    Site& site = step.site;
    if (!site.compose(reader.get().at, modes_of(node, kRow), 0)) return false;
    if (!step.has_rows && site.still_dims(reader.use).empty()) {
      const Modes modes = modes_of(node, kColumn);
      Shape columns;
      for (const Mode& mode : std::views::reverse(modes)) columns.push_back(mode.size);
      site.extend(columns, kColumn);
    }
    if (!claim_columns(step, site.still_dims(reader.use), facts_[node.id].row_length) ||
        !add_reduction(reader, node)) {
      return false;
    }
    step.reductions.insert(step.reductions.begin(), node.as<Reduce>()->reduction);
    return true;
  }

  // A primitive takes only float32 sums along the whole last dim of an input, if any.
  bool absorb_row_sum(const Reader& reader, const Node& node) {
    Site& site = *reader.site;
    const Node& kernel = *reader.step->kernels[0];
    if (!reader.is_in_rows() && (site.values.size() > 1 || !sums_head(kernel, reader.input()))) {
      return false;
    }
    const Value& rows = kernel.inputs[reader.input()];
    if (node.as<Reduce>()->reduction != kernels::Reduction::Sum || node.dtype != DType::Float32 ||
        facts_[node.id].row_length != rows.size(-1) ||
        !site.compose(reader.get().at, modes_of(node, kRow), 0)) {
      return false;
    }
    const Dims columns = site.still_dims(reader.use);
    const auto is_along_row = [&](std::int64_t dim) {
      return site.origins[dim] == rows.rank() - 1;
    };
    return numel(pick(site.sizes, columns)) == rows.size(-1) &&
           std::ranges::all_of(columns, is_along_row) && add_reduction(reader, node);
  }

  // Makes a reduction the first result of a site, whose columns are where the reader stands still.
  bool add_reduction(const Reader& reader, const Node& node) {
    Site& site = *reader.site;
    const std::int64_t length = facts_[node.id].row_length;
    const Dims columns = site.still_dims(reader.use);

    // Number the input's elements row by row, and follow that numbering into the input.
    Placement numbered = reader.get().at;
    numbered.offset *= length;
    for (std::int64_t& stride : numbered.strides) stride *= length;
    const Strides along_row = Layout::contiguous(pick(site.sizes, columns)).strides;
    for (std::size_t i = 0; i < columns.size(); ++i) numbered.strides[columns[i]] = along_row[i];
    Modes modes = modes_of(node, kColumn);
    for (const Mode& mode : modes_of(node, kRow)) modes.push_back(mode);
    const std::optional<Placement> at = site.compose(numbered, modes, node.inputs[0].layout.offset);
    if (!at) return false;

    // Nodes arrive last first, and a value may only use earlier results.
    for (Use& use : site.uses) ++use.result;
    site.values.insert(site.values.begin(), read(*reader.step, site, *node.inputs[0].node, *at));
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
    step.kernels.push_back(&node);
    for (const Value& input : node.inputs) add_input(step, input);
    if (const Node* extra = node.as<Kernel>()->extra) {
      Site& site = step.extra.emplace(extra->layout.sizes);
      site.uses.push_back({extra, {extra->layout.strides}, State::Result});
      if (is_needed(*extra)) store(site, *extra, site.uses[0].at, 0);
    }
    return true;
  }

  void add_input(Step& step, const Value& input) {
    Site& site = step.inputs.emplace_back(input.sizes());
    site.values.push_back(read(step, site, input));
  }

  static bool is_twin(const Reader& reader, const Node& kernel) {
    const auto& kernels = reader.step->kernels;
    return reader.is_in_stores() && kernels.size() == 1 && are_twins(*kernels[0], kernel);
  }

  // Gives a primitive a second result, if the epilogue reads the two at the same places.
  bool absorb_twin(const Reader& reader, const Node& node) {
    Step& step = *reader.step;
    const Use& first = *std::ranges::find(step.site.uses, State::Result, &Use::state);
    if (first.at != reader.get().at) return false;
    reader.get().state = State::Result;
    reader.get().result = 1;
    step.kernels.push_back(&node);
    for (const Value& input : node.inputs | std::views::drop(1)) add_input(step, input);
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
  std::vector<const Node*> joined_;  // the writes of the latest step, if more may join it
};

}  // namespace

std::deque<Step> fuse(const Graph& graph) { return Fuser(graph).steps(); }

}  // namespace pumice::graph
