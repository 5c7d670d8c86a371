#include "graph/digest.h"

#include "base/salt.h"

namespace pumice::graph {
namespace {

Hasher& operator<<(Hasher& hasher, const Layout& layout) {
  return hasher << layout.sizes << layout.strides << layout.offset;
}

void add(Hasher& hasher, const Input& input) { hasher << input.name << input.alignment; }
void add(Hasher& hasher, const Parameter& parameter) { hasher << parameter.index; }
void add(Hasher& hasher, const Number& number) {
  hasher << number.value.dtype() << number.value.bits(number.value.dtype());
}
void add(Hasher& /*hasher*/, const Iota& /*iota*/) {}
void add(Hasher& hasher, const Map& map) { hasher << map.expr.hash(); }
void add(Hasher& hasher, const Gather& gather) {
  hasher << gather.wraps;
  for (const auto& [size, stride] : gather.steps) hasher << size << stride;
}
void add(Hasher& hasher, const Reduce& reduce) { hasher << reduce.reduction << reduce.dims; }
void add(Hasher& hasher, const Assemble& assemble) {
  for (const Layout& region : assemble.regions) hasher << region;
  add(hasher, assemble.scatter);
}
void add(Hasher& hasher, const Write& write) { hasher << write.target->digest << write.region; }
void add(Hasher& hasher, const Kernel& kernel) { kernel.primitive->describe(hasher); }
void add(Hasher& hasher, const Extra& extra) { hasher << extra.of->digest; }

}  // namespace

std::uint64_t digest(const Node& node) {
  Hasher hasher = salted_hasher();
  hasher << node.operation.index() << node.dtype << node.layout;
  std::visit([&](const auto& operation) { add(hasher, operation); }, node.operation);
  for (const Value& input : node.inputs) hasher << input.node->digest << input.layout;
  return hasher.digest();
}

}  // namespace pumice::graph
