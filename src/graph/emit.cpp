#include "graph/emit.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/salt.h"
#include "graph/repeats.h"
#include "graph/storage.h"
#include "kernels/map/map.h"
#include "kernels/rows/rows.h"

namespace pumice::graph {
namespace {

using kernels::Body;
using kernels::Operand;
using State = Use::State;

class BodyBuilder {
 public:
  BodyBuilder(const Site& site, Storage& storage)
      : site_(site), storage_(storage), exprs_(site.uses.size()), body_{site.sizes, site.origins} {}

  Body build() && {
    body_.operands.reserve(site_.uses.size());
    for (const Use& use : site_.uses) {
      if (use.state != State::Result) continue;
      body_.results.resize(std::max<std::size_t>(body_.results.size(), use.result + 1));
      body_.results[use.result] = use.node->dtype;
    }
    for (const int value : site_.values) body_.values.push_back(expr(value));
    for (const auto& [target, value] : site_.stores) {
      const Use& use = site_.uses[target];
      Operand to = operand(use);
      if (!use.inputs.empty())
        add_lookups(to, use.node->as<Assemble>()->scatter, use.inputs.begin());
      body_.stores.push_back({std::move(to), expr(value)});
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
      result.id = storage_.buffer(node);
      result.alignment = storage_.alignment(node);
      result.is_image = use.state != State::Target && storage_.is_image(node);
    }
    return result;
  }

  Expr argument(Operand operand) {
    body_.operands.push_back(std::move(operand));
    return Expr::argument(std::ssize(body_.operands) - 1, body_.operands.back().dtype);
  }

  void add_lookups(Operand& operand, const Gather& gather, auto index) {
    for (const auto& [size, stride] : gather.steps) {
      operand.lookups.push_back({expr(*index++), size, stride, gather.wraps});
    }
  }

  Expr computed(const Use& use) {
    if (const auto* gather = use.node->as<Gather>()) {
      Operand source = operand(site_.uses[use.inputs[0]]);
      add_lookups(source, *gather, use.inputs.begin() + 1);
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
  Storage& storage_;
  std::vector<std::optional<Expr>> exprs_;  // by use
  Body body_;
};

// The operators that have a part in a step.
SmallVector<std::string_view, 4> operators_of(const Step& step) {
  std::vector<const Node*> nodes;
  const auto add = [&](const Site& site) {
    for (const Use& use : site.uses) {
      if (use.state != State::Loaded && use.state != State::Indexed) nodes.push_back(use.node);
    }
  };
  add(step.site);
  std::ranges::for_each(step.inputs, add);
  std::ranges::sort(nodes, {}, &Node::id);
  SmallVector<std::string_view, 4> names;
  for (const Node* node : nodes) {
    const bool is_new = names.empty() || names.back() != node->origin;
    if (is_new && !node->origin.empty()) names.push_back(node->origin);
  }
  return names;
}

class Emitter {
 public:
  Emitter(const Graph& graph, kernels::Launches& launches)
      : launches_(launches), steps_(fuse(graph)), storage_(graph, steps_, launches) {
    if (!graph.passes().replay) return;
    for (const Node* input : graph.inputs()) {
      launches.is_per_call.push_back(!input->as<Input>()->is_steady);
    }
    launches.is_per_call.resize(launches.buffer_bytes.size(), true);
    launches.is_replayed = true;
  }

  void emit() {
    launches_.list.reserve(2 * steps_.size());
    for (std::size_t s = 0; s < steps_.size(); ++s) {
      Body body = build(steps_[s].site);
      for (std::size_t i = 0; i < body.stores.size(); ++i) {
        if (storage_.overwrites_too_soon(steps_, s, steps_[s].site.stores[i])) {
          defer(body.sizes, body.stores[i].target);
        }
      }
      const std::size_t first = launches_.list.size();
      plan(steps_[s], std::move(body));
      for (kernels::Launch& launch : std::span(launches_.list).subspan(first)) {
        launch.operators = operators_of(steps_[s]);
      }
    }
    for (const Body& copy : deferred_) kernels::plan_map(launches_, copy);
  }

  const Storage& storage() const { return storage_; }

 private:
  Body build(const Site& site) { return BodyBuilder(site, storage_).build(); }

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
    std::vector<Body> inputs;
    inputs.reserve(step.inputs.size());
    std::vector<Body> outputs;
    outputs.reserve(2);
    outputs.push_back(std::move(body));
    for (const Site& site : step.inputs) inputs.push_back(build(site));
    if (step.extra) outputs.push_back(build(*step.extra));

    Hasher kind = salted_hasher();
    if (step.primitive != nullptr) step.primitive->describe(kind);
    for (const kernels::Reduction reduction : step.reductions) kind << reduction;
    repeats_.add(kind, inputs, outputs, [&] {
      if (step.primitive != nullptr) return step.primitive->plan(launches_, inputs, outputs);
      if (step.reductions.empty()) return kernels::plan_map(launches_, outputs[0]);
      kernels::plan_rows(launches_, outputs[0], step.reductions);
    });
  }

  kernels::Launches& launches_;
  std::deque<Step> steps_;
  Storage storage_;
  Repeats repeats_{launches_};
  std::vector<Body> deferred_;
};

}  // namespace

std::vector<Image> emit(const Graph& graph, kernels::Launches& launches) {
  Emitter emitter(graph, launches);
  emitter.emit();
  if (!graph.passes().images || launches.capabilities.image_bytes == 0) return {};
  return list_images(graph, launches, emitter.storage().arrays(graph));
}

}  // namespace pumice::graph
