// An operator's arguments, and how a lowering's parameters take them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "graph/graph.h"

namespace pumice::ops {

// In PyTorch's order.
enum class MemoryFormat : std::uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

// A parameter that does not bear on the result, such as a factory's device.
struct Unused {};

// None, a tensor, a number, a string or a list. A DType or a MemoryFormat is its number.
struct Argument {
  std::variant<std::monostate, graph::Value, Scalar, std::string, std::vector<Argument>> held;

  bool is_none() const { return std::holds_alternative<std::monostate>(held); }

  template <class T>
  const T& get(std::string_view expected) const {
    check(std::holds_alternative<T>(held), Fault::Type, "expected {} as an argument", expected);
    return std::get<T>(held);
  }
};

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

// A lowering's parameter is one of: Value, Scalar, bool, std::int64_t, double, std::string, DType,
// MemoryFormat, Unused, or an optional or a vector of those (Ints, Values).
template <class T>
T unpack(const Argument& argument) {
  if constexpr (std::same_as<T, Unused>) {
    return {};
  } else if constexpr (Optional<T>) {
    return argument.is_none() ? T() : T(unpack<typename T::value_type>(argument));
  } else if constexpr (std::same_as<T, graph::Value>) {
    return argument.get<T>("a tensor");
  } else if constexpr (std::same_as<T, Scalar>) {
    return argument.get<T>("a number");
  } else if constexpr (std::same_as<T, std::string>) {
    return argument.get<T>("a string");
  } else if constexpr (std::floating_point<T>) {
    return unpack<Scalar>(argument).to_double();
  } else if constexpr (std::is_scalar_v<T>) {
    return static_cast<T>(unpack<Scalar>(argument).to_int());
  } else {
    T list;
    for (const Argument& element : argument.get<std::vector<Argument>>("a list")) {
      list.push_back(unpack<typename T::value_type>(element));
    }
    return list;
  }
}

}  // namespace pumice::ops
