// A model as torch.compile and files give it: ATen operators by name, with no shapes yet.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/scalar.h"
#include "base/shape.h"

namespace pumice::runtime {

// Names an input or a result. Inputs count from 0, and results follow in order.
struct Ref {
  int id;

  bool operator==(const Ref&) const = default;
};

// None, a name, a number, a string or a list. A DType or an ops::MemoryFormat is its number, and a
// device or a layout is None.
struct Term {
  std::variant<std::monostate, Ref, Scalar, std::string, std::vector<Term>> held;

  bool operator==(const Term&) const = default;
};

struct Instruction {
  // An ATen overload such as "add.Tensor", "relu_" or "sym_size.int", one of another namespace such
  // as "pumice::cached_attention", or Python's arithmetic, such as "operator.mul" or "sym_max".
  std::string op;
  // As Python passes them. Defaults may be left out. Or else as runtime/unwrap.h says.
  std::vector<Term> positional;
  std::vector<std::pair<std::string, Term>> named;
  // One for each result, or for each tensor of a list.
  std::vector<Ref> results;
};

struct Program {
  struct Input {
    std::string name;
    // Whether it seldom changes, so that what depends on it alone may be computed ahead.
    bool is_weight = false;
  };

  struct Output {
    Term term;  // a name, a number or None
    // A tensor comes in new memory, with no gaps and its dims in this order, outermost first. The
    // default is row-major.
    std::optional<Dims> order{};
    // Or else it has the strides that eager mode gives it, and shares memory with the inputs and
    // with other such outputs as it does there. This turns off the passes that change strides.
    bool keeps_strides = false;
    // Or else its dims are in the order that the passes left them in.
    bool takes_any_order = false;
  };

  std::vector<Input> inputs;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
  DType default_float = DType::Float32;
  // Whether planning times each kernel's candidates, where the cache does not have the winner yet.
  bool tunes = false;
};

// Whether a program may hold this op.
bool is_supported(std::string_view op);

}  // namespace pumice::runtime
