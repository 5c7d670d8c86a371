#include "graph/emit.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/map/map.h"
#include "kernels/rows/rows.h"

namespace pumice::graph {
namespace {

using kernels::Body;
using kernels::BufferId;
using kernels::Operand;
using State = Use::State;

// The buffer of each node that is in memory.
class Buffers {
 public:
  Buffers(const Graph& graph, kernels::Launches& launches)
      : launches_(launches), ids_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) {
      if (node.as<Input>()) of(node);
    }
    for (const Node* output : graph.outputs()) of(*output);
  }

  BufferId of(const Node& node) {
    std::optional<BufferId>& id = ids_[node.id];
    if (!id) id = launches_.add_buffer(node.layout.numel() * size_of(node.dtype));
    return *id;
  }

 private:
  kernels::Launches& launches_;
  std::vector<std::optional<BufferId>> ids_;
};

class BodyBuilder {
 public:
  BodyBuilder(const Site& site, Buffers& buffers)
      : site_(site), buffers_(buffers), exprs_(site.uses.size()), body_{site.sizes, site.origins} {}

  Body build() && {
    for (const Use& use : site_.uses) {
      if (use.state != State::Result) continue;
      body_.results.resize(std::max<std::size_t>(body_.results.size(), use.result + 1));
      body_.results[use.result] = use.node->dtype;
    }
    for (const int value : site_.values) body_.values.push_back(expr(value));
    for (const auto& [target, value] : site_.stores) {
      body_.stores.push_back({operand(site_.uses[target]), expr(value)});
    }
    return std::move(body_);
  }

 private:
  Operand operand(const Use& use) {
    const Node& node = *use.node;
    Operand result{Operand::Kind::Memory, node.dtype, 0, use.at.strides, use.at.offset};
    if (use.state == State::Result) {
      return {Operand::Kind::Result, node.dtype, use.result, Strides(site_.sizes.size(), 0)};
    }
    if (const auto* parameter = node.as<Parameter>()) {
      result.kind = Operand::Kind::Parameter;
      result.id = parameter->index;
    } else if (const auto* number = node.as<Number>()) {
      result.kind = Operand::Kind::Number;
      result.number = number->value;
    } else if (node.as<Iota>()) {
      result.kind = Operand::Kind::Position;
    } else {
      result.id = buffers_.of(node);
    }
    if (const auto* input = node.as<Input>()) result.alignment = input->alignment;
    return result;
  }

  Expr argument(Operand operand) {
    body_.operands.push_back(std::move(operand));
    return Expr::argument(std::ssize(body_.operands) - 1, body_.operands.back().dtype);
  }

  Expr computed(const Use& use) {
    if (const auto* gather = use.node->as<Gather>()) {
      Operand source = operand(site_.uses[use.inputs[0]]);
      for (int i = 1; const Gather::Step& step : gather->steps) {
        source.lookups.push_back({expr(use.inputs[i++]), step.size, step.stride, gather->wraps});
      }
      return argument(std::move(source));
    }
    SmallVector<Expr, 3> inputs;
    for (const int input : use.inputs) inputs.push_back(expr(input));
    return substitute(use.node->as<Map>()->expr, {inputs.data(), inputs.size()});
  }

  Expr expr(int index) {
    const Use& use = site_.uses[index];
    if (!exprs_[index]) {
      exprs_[index] = use.state == State::Computed ? computed(use) : argument(operand(use));
    }
    return *exprs_[index];
  }

  const Site& site_;
  Buffers& buffers_;
  std::vector<std::optional<Expr>> exprs_;  // by use
  Body body_;
};

// Whether two uses meet the same elements in the same order, each once.
bool is_in_step(const Site& site, const Use& use, const Site& other_site, const Use& other) {
  const Modes a = collapse(site.sizes, use.at.strides, all_dims(site.rank()));
  const Modes b = collapse(other_site.sizes, other.at.strides, all_dims(other_site.rank()));
  const auto same = [](Mode x, Mode y) {
    return x.size == y.size && x.stride == y.stride && x.stride != 0;
  };
  return use.node == other.node && use.at.offset == other.at.offset &&
         std::ranges::equal(a, b, same);
}

// Whether a step could read what `writer` has already overwritten through `target`.
bool reads_overwritten(const Step& step, const Step& writer, const Use& target) {
  const auto site_reads = [&](const Site& site, bool may_be_in_step) {
    return std::ranges::any_of(site.uses, [&](const Use& use) {
      const auto* input = use.node->as<Input>();
      if (input == nullptr || use.state == State::Target) return false;
      if (use.node != target.node) return input->shadowed;
      return !may_be_in_step || use.state == State::Indexed ||
             !is_in_step(site, use, writer.site, target);
    });
  };
  const auto input_reads = [&](const Site& site) {
    return site_reads(site, &step == &writer && step.primitive->runs_in_place());
  };
  return site_reads(step.site, &step == &writer) || std::ranges::any_of(step.inputs, input_reads);
}

class Emitter {
 public:
  Emitter(const Graph& graph, kernels::Launches& launches)
      : launches_(launches), buffers_(graph, launches) {}

  void emit(const std::deque<Step>& steps) {
    for (auto step = steps.begin(); step != steps.end(); ++step) {
      Body body = build(step->site);
      for (std::size_t i = 0; i < body.stores.size(); ++i) {
        const Use& target = step->site.uses[step->site.stores[i].target];
        const auto is_hazard = [&](const Step& s) { return reads_overwritten(s, *step, target); };
        if (target.node->as<Input>() && std::any_of(step, steps.end(), is_hazard)) {
          defer(body.sizes, body.stores[i].target);
        }
      }
      plan(*step, std::move(body));
    }
    for (const Body& copy : deferred_) kernels::plan_map(launches_, copy);
  }

 private:
  Body build(const Site& site) { return BodyBuilder(site, buffers_).build(); }

  // Sends a store to scratch memory, which is copied to its target after every step.
  void defer(Shape sizes, Operand& target) {
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      if (target.strides[dim] == 0) sizes[dim] = 1;
    }
    Operand scratch = launches_.scratch(target.dtype, sizes);
    scratch.strides = Layout::dense(sizes, Layout{sizes, target.strides}.order()).strides;
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      if (sizes[dim] == 1) scratch.strides[dim] = 0;
    }
    Body& copy = deferred_.emplace_back(Body::reading(sizes, scratch));
    copy.stores.push_back({std::exchange(target, scratch), copy.values[0]});
    copy.values.clear();
  }

  void plan(const Step& step, Body body) {
    if (!step.reductions.empty()) return kernels::plan_rows(launches_, body, step.reductions);
    if (step.primitive == nullptr) return kernels::plan_map(launches_, body);
    std::vector<Body> inputs;
    std::vector<Body> outputs{std::move(body)};
    for (const Site& site : step.inputs) inputs.push_back(build(site));
    for (const Site& site : step.extras) outputs.push_back(build(site));
    step.primitive->plan(launches_, inputs, outputs);
  }

  kernels::Launches& launches_;
  Buffers buffers_;
  std::vector<Body> deferred_;
};

}  // namespace

void emit(const Graph& graph, const std::deque<Step>& steps, kernels::Launches& launches) {
  Emitter(graph, launches).emit(steps);
}

}  // namespace pumice::graph
