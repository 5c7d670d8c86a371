#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/bounds.h"
#include "graph/builder.h"
#include "graph/digest.h"

namespace pumice::graph {
namespace {

// An operator may unroll a loop, so a small program could ask for any number.
constexpr std::size_t kMostNodes = 1 << 20;

}  // namespace

std::int64_t Value::size(std::int64_t dim) const {
  const std::int64_t wrapped = wrap_dim(dim, rank());
  return rank() == 0 ? 1 : sizes()[wrapped];
}

bool is_computed(const Node& node) {
  return !node.as<Input>() && !node.as<Parameter>() && !node.as<Number>() && !node.as<Iota>();
}

bool is_widening(const Node& node) {
  return node.as<Map>() && node.inputs.size() == 1 &&
         size_of(node.inputs[0].dtype()) < size_of(node.dtype);
}

Node& Graph::append(Node node) {
  check(nodes_.size() < kMostNodes, Fault::Unsupported, "the graph passes the limit of {} nodes",
        kMostNodes);
  node.id = static_cast<int>(nodes_.size());
  Node& added = nodes_.emplace_back(std::move(node));
  if (added.as<Input>()) inputs_.push_back(&added);
  if (added.as<Write>()) writes_.push_back(&added);
  return added;
}

Value Graph::add(DType dtype, Layout layout, Operation operation, Values inputs) {
  Node node{this, 0, dtype, layout, std::move(operation), std::move(inputs), current_operator};
  check_bounds(node);
  node.digest = digest(node);
  const auto is_steady = [](const Value& input) { return input.node->is_steady; };
  node.is_steady = node.as<Input>() ? node.as<Input>()->is_steady
                                    : !node.as<Parameter>() && !node.as<Extra>() &&
                                          std::ranges::all_of(node.inputs, is_steady);
  Node*& known = by_digest_[node.digest];
  if (known == nullptr || !passes_.common_code) known = &append(std::move(node));
  return {known, std::move(layout)};
}

Value Graph::input(DType dtype, const Layout& layout, const Input& input) {
  return add(dtype, Layout::contiguous({layout.end()}), input).with(layout);
}

void Graph::turn_into_input(const Node& node) {
  nodes_[node.id].operation = Input{.name = -1, .is_steady = true};
  nodes_[node.id].inputs.clear();
  inputs_.push_back(&node);
}

Value Graph::parameter(int index, DType dtype) {
  return cast(add(widened(dtype), {}, Parameter{index}), dtype);
}

Value Graph::number(const Scalar& value, DType dtype) {
  return cast(add(widened(dtype), {}, Number{value}), dtype);
}

Layout Graph::output(const Value& value) {
  const bool is_own_array = is_computed(*value.node) && value.layout.is_dense() &&
                            value.numel() == value.node->layout.numel();
  Value result = is_own_array ? value : copy(value);
  // Equal outputs still need their own memory, so this copy is not merged with an equal one.
  if (std::ranges::contains(outputs_, result.node)) {
    const bool merges = std::exchange(passes_.common_code, false);
    result = copy(result.with(result.node->layout)).with(result.layout);
    passes_.common_code = merges;
  }
  outputs_.push_back(result.node);
  return {result.sizes(), result.strides()};
}

void Graph::write(const Value& target, const Value& value) {
  Layout region = target.layout;
  Value source = expand(cast(value, target.dtype()), region.sizes);
  for (std::int64_t dim = 0; dim < region.rank(); ++dim) {
    if (region.sizes[dim] <= 1 || region.strides[dim] != 0) continue;
    check(source.strides()[dim] == 0 || source.numel() == 0,
          "unsupported operation: more than one element of the written-to tensor refers to a "
          "single memory location. Clone it first");
    region.sizes[dim] = source.layout.sizes[dim] = 1;
  }
  if (on_write) return on_write(target.with(region), source);
  add(target.dtype(), Layout::contiguous(region.sizes), Write{target.node, region}, {source});
}

bool Graph::is_written(const Node& input) const {
  return std::ranges::any_of(
      writes_, [&](const Node* write) { return write->as<Write>()->target == &input; });
}

Scalar Graph::read_back(const Value& value) {
  if (!answer) throw ReadBack{value};  // NOLINT(bugprone-std-exception-baseclass): not an error
  return *std::exchange(answer, std::nullopt);
}

void Graph::check_fits(const Value& value, DType dtype) {
  if (const auto* number = value.node->as<Number>()) number->value.check_fits(dtype);
  if (const auto* scalar = value.node->as<Parameter>()) {
    range_checks_.push_back({scalar->index, dtype});
  }
}

}  // namespace pumice::graph
