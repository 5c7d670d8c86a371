#include "graph/attention.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "graph/bounds.h"
#include "graph/builder.h"
#include "kernels/attention/tiling.h"

namespace pumice::graph {
namespace {

using kernels::Body;
using Pass = kernels::AttentionPass;

// What a kernel may read. It takes those that it has in this order.
enum Role : std::uint8_t {
  QueryRole,
  KeyRole,
  ValueRole,
  MaskRole,
  SeedRole,
  PositionRole,
  PaddingRole,
  NewKeyRole,
  NewValueRole,
  CountsRole,
  GradientRole,
  LogsumexpRole,
  OverlapRole,
  RoleCount
};
using Roles = std::array<std::optional<Value>, RoleCount>;

class AttentionKernel final : public Primitive {
 public:
  AttentionKernel(Pass pass, const AttentionOptions& options, const Roles& operands)
      : pass_(pass), options_(options) {
    std::ranges::transform(operands, has_.begin(), [](const auto& x) { return x.has_value(); });
  }

  void describe(Hasher& hasher) const override {
    hasher << "attention" << pass_ << options_.causal << options_.window.value_or(0);
    for (const double number : {options_.scale, options_.cap.value_or(0), options_.dropout}) {
      hasher << std::bit_cast<std::uint64_t>(number);
    }
    for (const bool has : has_) hasher << has;
  }

  // Keys and values are read again for each tile of queries, but a cache is in memory anyway.
  bool fuses_inputs() const override { return has_[PositionRole]; }

  // Only queries are read once.
  bool reads_through(std::size_t input, bool is_copy) const {
    return pass_ == Pass::Forward && (input == QueryRole || (input <= ValueRole && is_copy));
  }

  bool sums_head(std::size_t input) const {
    const std::size_t new_key = std::count(has_.begin(), has_.begin() + NewKeyRole, true);
    return has_[NewKeyRole] && (input == QueryRole || input == new_key);
  }

  void plan(kernels::Launches& launches, std::span<const Body> inputs,
            std::span<const Body> outputs) const override {
    std::array<const Body*, RoleCount> x{};
    for (std::size_t role = 0, next = 0; role < RoleCount; ++role) {
      if (has_[role]) x[role] = &inputs[next++];
    }
    const kernels::Attention attention{
        *x[QueryRole],   *x[KeyRole],    *x[ValueRole], options_,        x[MaskRole],  x[SeedRole],
        x[PositionRole], x[PaddingRole], x[NewKeyRole], x[NewValueRole], x[CountsRole]};
    if (pass_ == Pass::Forward) {
      const bool has_logsumexp = outputs.size() > 1 && !has_[NewKeyRole];
      return plan_attention(launches, attention, outputs[0], has_logsumexp ? &outputs[1] : nullptr);
    }
    const kernels::AttentionGradient gradient{*x[GradientRole], *x[LogsumexpRole], *x[OverlapRole]};
    pass_ == Pass::QueryGradients
        ? plan_query_gradient(launches, attention, gradient, outputs[0])
        : plan_key_gradients(launches, attention, gradient, outputs[0], outputs[1]);
  }

 private:
  Pass pass_;
  AttentionOptions options_;
  std::array<bool, RoleCount> has_{};
};

const AttentionKernel* as_attention(const Node& node) {
  return dynamic_cast<const AttentionKernel*>(node.as<Kernel>()->primitive.get());
}

Roles operands_of(const Attention& attention) {
  const auto& [query, key, value, options, mask, seed] = attention;
  check(query.dtype() != DType::Float64, Fault::Unsupported, "float64 attention has no kernel");
  const std::int64_t head = std::max(key.size(-1), value.size(-1));
  check(head <= kernels::kLargestHead, Fault::Unsupported,
        "a head of size {} is past the kernel's limit of {}", head, kernels::kLargestHead);
  return {query, key, value, mask, seed};
}

Roles operands_of(const Attention& attention, const CachePlace& place) {
  Roles operands = operands_of(attention);
  operands[PositionRole] = place.position;
  operands[PaddingRole] = place.padding;
  return operands;
}

// As kernels::Attention lists them.
void check_roles(const Roles& operands) {
  const Value& query = *operands[QueryRole];
  const auto expect = [&](Role role, const Shape& last) {
    Shape sizes(query.sizes().begin(), query.sizes().end() - 3);
    sizes.insert(sizes.end(), last.begin(), last.end());
    if (operands[role]) check_agreement(operands[role]->sizes(), sizes);
  };
  const std::int64_t group = query.size(-3);
  const std::int64_t queries = query.size(-2);
  const std::int64_t keys = operands[KeyRole]->size(-2);
  const std::int64_t value = operands[ValueRole]->size(-1);
  expect(KeyRole, {keys, query.size(-1)});
  expect(ValueRole, {keys, value});
  expect(MaskRole, {group, queries, keys});
  expect(NewKeyRole, {1, query.size(-1)});
  expect(NewValueRole, {1, value});
  expect(GradientRole, {group, queries, value});
  for (const Role role : {PositionRole, PaddingRole}) expect(role, {});
  for (const Role role : {LogsumexpRole, OverlapRole}) expect(role, {group, queries});
}

// The kernel rounds its own results, since one with two outputs takes no epilogue.
Value apply(Pass pass, const Attention& attention, const Roles& operands, const Layout& layout) {
  check_roles(operands);
  Values inputs;
  for (const std::optional<Value>& operand : operands) {
    if (operand) inputs.push_back(*operand);
  }
  return kernel(std::make_shared<AttentionKernel>(pass, attention.options, operands), inputs,
                attention.query.dtype(), layout);
}

Layout result_layout(const Attention& attention, const Dims& order) {
  Shape sizes = attention.query.sizes();
  sizes.back() = attention.value.size(-1);
  return Layout::dense(sizes, order);
}

// Rows stay contiguous, since the kernels write along them.
Layout gradient_layout(const Value& x) {
  const bool has_rows = x.strides().back() == 1 && !x.layout.is_expanded();
  return has_rows ? Layout::dense(x.sizes(), x.layout.order()) : Layout::contiguous(x.sizes());
}

// A new version of an array, with the same elements, that comes after `others`. It takes the old
// version's memory if it can, as any update does.
Value version_after(const Value& array, const Values& others) {
  const Layout& whole = array.node->layout;
  const Layout nothing = Layout::contiguous({0});
  Values inputs{array.with(whole)};
  for (const Value& other : others) inputs.push_back(other.with(nothing));
  return array.graph()
      .add(array.dtype(), whole, Assemble{{whole, nothing}}, inputs)
      .with(array.layout);
}

}  // namespace

Attended attend(const Attention& attention, const Dims& order) {
  const Value result =
      apply(Pass::Forward, attention, operands_of(attention), result_layout(attention, order));
  const Shape rows(result.sizes().begin(), result.sizes().end() - 1);
  return {result, extra_output(result, DType::Float32, Layout::contiguous(rows))};
}

AttentionGradients attention_gradients(const Attention& attention, const Attended& attended,
                                       const Value& gradient) {
  Roles operands = operands_of(attention);
  operands[GradientRole] = gradient.strides().back() == 1 ? gradient : contiguous(gradient);
  operands[LogsumexpRole] = attended.logsumexp;
  operands[OverlapRole] = reduce(Reduction::Sum, widen(gradient) * widen(attended.result),
                                 {gradient.rank() - 1}, false);
  const Value key = apply(Pass::KeyGradients, attention, operands, gradient_layout(attention.key));
  const Value value = extra_output(key, key.dtype(), gradient_layout(attention.value));
  return {apply(Pass::QueryGradients, attention, operands, gradient_layout(attention.query)), key,
          value};
}

Value attend_in_cache(const Attention& attention, const CachePlace& place, const Dims& order) {
  return apply(Pass::Forward, attention, operands_of(attention, place),
               result_layout(attention, order));
}

Decoded decode(const Attention& attention, const CachePlace& place, const Value& key,
               const Value& value) {
  Roles operands = operands_of(attention, place);
  // The kernel writes versions of the caches that nothing else reads.
  operands[KeyRole] = version_after(attention.key, {key, place.position});
  operands[ValueRole] = version_after(attention.value, {value, place.position});
  operands[NewKeyRole] = key;
  operands[NewValueRole] = value;
  // An assembly stays in memory, and all the layers of a model share it.
  const Layout rows = Layout::contiguous({attention.query.numel() / attention.query.size(-1)});
  operands[CountsRole] =
      assemble(DType::Int32, rows, {full(key.graph(), {}, 0, DType::Int32)}, {rows});

  const Value result = apply(Pass::Forward, attention, operands,
                             result_layout(attention, all_dims(attention.query.rank())));
  // This holds nothing. It stands for the kernel's writes, and keeps the kernel in its place.
  const Value writes = extra_output(result, DType::Float32, Layout::contiguous({1}));
  return {result, version_after(*operands[KeyRole], {writes}),
          version_after(*operands[ValueRole], {writes})};
}

bool sums_head(const Node& node, std::size_t input) {
  const AttentionKernel* attention = as_attention(node);
  return attention != nullptr && attention->sums_head(input) &&
         node.inputs[input].size(-1) * size_of(node.inputs[input].dtype()) %
                 kernels::kVectorBytes ==
             0;
}

bool reads_through(const Node& node, std::size_t input, const Node& map) {
  const AttentionKernel* attention = as_attention(node);
  if (attention == nullptr || !map.as<Map>() || map.layout.rank() == 0) return false;
  // The map has one array, whose rows it leaves as they lie.
  const auto is_array = [](const Value& x) { return is_in_memory(*x.node); };
  const auto source = std::ranges::find_if(map.inputs, is_array);
  return std::ranges::count_if(map.inputs, is_array) == 1 && source->dtype() == map.dtype &&
         source->strides().back() == 1 && map.layout.strides.back() == 1 &&
         attention->reads_through(input, map.as<Map>()->expr.argument_index() >= 0);
}

}  // namespace pumice::graph
