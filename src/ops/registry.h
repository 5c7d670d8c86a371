// The table of operators. Each is an ATen schema and a lowering, which checks the arguments and
// builds primitives. Bindings derive the in-place and out= forms.
//
//   const Family kReductions([](Registry& ops) {
//     ops.define("mean.dim(Tensor self, int[1]? dim, ...) -> Tensor", mean);
//   });
//
// A lowering takes the schema's parameters in order (see argument.h), after a Graph& if it needs
// one, and returns a Value or Values. A number that it takes as a Value can change from call to
// call at no cost. One that it takes as a Scalar or a double makes a new plan.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "graph/builder.h"
#include "ops/argument.h"
#include "ops/schema.h"

namespace pumice::ops {

// Lowerings are written in the builder's words.
using namespace graph;

struct Operator {
  Schema schema;
  // For each parameter: whether a number given for it must arrive as a Value.
  std::vector<bool> takes_value;
  std::function<Values(Graph&, std::span<const Argument>)> lowering;
  // Whether in-place and out= forms may have another dtype than the result, as can_cast allows.
  bool casts_output = false;
  // Whether a result that views the first argument's node shares its memory, and is not a copy.
  bool returns_view = false;
  // Whether eager mode uses it. PyTorch's own copies also serve dtypes that have no kernels.
  bool is_eager = true;
};

class Registry {
 public:
  template <class Lowering>
  Operator& define(std::string_view schema, Lowering lowering) {
    return define_function(schema, std::function(std::move(lowering)));
  }

  // By full name, such as "mean.dim".
  const std::map<std::string, Operator, std::less<>>& operators() const { return operators_; }

 private:
  template <class T>
  static constexpr bool kIsValue = std::same_as<T, Value> || std::same_as<T, std::optional<Value>>;

  template <class Result, class... Parameters>
  Operator& define_function(std::string_view schema,
                            const std::function<Result(Parameters...)>& f) {
    return define(schema, [f](Graph&, Parameters... values) { return f(std::move(values)...); });
  }

  template <class Result, class... Parameters>
  Operator& define_function(std::string_view schema,
                            const std::function<Result(Graph&, Parameters...)>& f) {
    // NOLINTNEXTLINE(misc-unused-parameters): it does not look inside the generic lambda
    const auto lowering = [f](Graph& graph, std::span<const Argument> arguments) {
      return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return Values{f(graph, unpack<std::decay_t<Parameters>>(arguments[I])...)};
      }(std::index_sequence_for<Parameters...>());
    };
    return add({Schema(schema), {kIsValue<std::decay_t<Parameters>>...}, lowering});
  }

  Operator& add(Operator op);

  std::map<std::string, Operator, std::less<>> operators_;
};

// A file of operators, which adds itself to the registry.
struct Family {
  explicit Family(void (*define)(Registry&));
};

const Registry& registry();

}  // namespace pumice::ops
