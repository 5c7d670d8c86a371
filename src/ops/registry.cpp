#include "ops/registry.h"

#include "ops/complex.h"

namespace pumice::ops {
namespace {

std::vector<void (*)(Registry&)>& families() {
  static std::vector<void (*)(Registry&)> list;
  return list;
}

}  // namespace

Operator& Registry::add(Operator op) {
  const std::string name = op.schema.full_name;
  check(op.takes_value.size() == op.schema.parameters.size(),
        "the lowering of {} takes {} parameters, and its schema has {}", name,
        op.takes_value.size(), op.schema.parameters.size());
  op.returns_view = op.schema.text.contains("-> Tensor(a)");
  guard_against_complex(op);
  const auto [entry, is_new] = operators_.emplace(name, std::move(op));
  check(is_new, "{} is defined twice", name);
  return entry->second;
}

Family::Family(void (*define)(Registry&)) { families().push_back(define); }

const Registry& registry() {
  static const Registry kRegistry = [] {
    Registry all;
    for (const auto define : families()) define(all);
    return all;
  }();
  return kRegistry;
}

}  // namespace pumice::ops
