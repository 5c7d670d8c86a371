// Calls one operator from the lowering of another.
#pragma once

#include <array>
#include <string_view>

#include "ops/registry.h"

namespace pumice::ops {

// The reverse of `unpack`.
template <class T>
Argument pack(const T& value) {
  if constexpr (Optional<T>) {
    return value ? pack(*value) : Argument{};
  } else if constexpr (std::same_as<T, Value> || std::same_as<T, Scalar>) {
    return {value};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {Scalar(value)};
  } else {
    std::vector<Argument> list;
    list.reserve(value.size());
    for (const auto& element : value) list.push_back(pack(element));
    return {std::move(list)};
  }
}

// The first result of an operator, given every argument as its lowering takes it.
template <class... Rest>
Value call(std::string_view op, const Value& self, const Rest&... rest) {
  const std::array<Argument, 1 + sizeof...(Rest)> arguments{pack(self), pack(rest)...};
  return registry().operators().find(op)->second.lowering(self.graph(), arguments)[0];
}

}  // namespace pumice::ops
