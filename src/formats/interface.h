// What a model takes and returns, and the check of a call against that.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar.h"
#include "base/shape.h"
#include "formats/formula.h"

namespace pumice::formats {

// What one size, or one number, may be.
struct SizeRule {
  // Empty for a fixed size, and for one that the file gives in terms that we cannot read.
  std::optional<Formula> formula{};
  bool is_fixed = false;
  std::optional<std::int64_t> example{};  // as traced; empty if it depends on data
  std::optional<std::int64_t> least{};
  std::optional<std::int64_t> most{};

  // Such as "224", "s0", "2*s0 + 1" or "?".
  std::string text() const;
};

// An input or an output. A Python number passes as a tensor with no dims.
struct Port {
  std::string name;  // such as "input_ids", or "masks.0" within a list
  DType dtype;
  std::vector<SizeRule> sizes{};
  // The dims as they lay in memory when traced, outermost first. The graph's views rely on it.
  Dims order{};
  std::optional<SizeRule> number{};  // set for a Python number
  bool is_written = false;           // an input that the model changes in place

  // Such as "float32[s0, 3, 224, 224]".
  std::string type_text() const;
};

// How Python nests the inputs or the outputs.
struct Tree {
  enum class Kind : std::uint8_t { Port, Constant, Tuple, List, Dict };
  using Literal = std::variant<std::monostate, Scalar, std::string>;

  Kind kind = Kind::Tuple;
  int port = 0;
  Literal constant{};  // which the export fixed
  Literal key{};       // within a Dict
  std::vector<Tree> children{};
};

// A size of an input, or its value if it is a number.
struct Place {
  int input;
  std::optional<int> dim;
};

// What the tracer assumed when it chose a branch. The file does not say whether that was in the
// model or only in an op's shape rule, so we hold a call to all of them, as PyTorch does.
struct Condition {
  Formula formula;
  std::vector<Place> places;  // one for each name
};

// An input as it came.
struct Given {
  DType dtype;
  const Shape& sizes;
  std::int64_t number = 0;
};

struct Interface {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Tree arguments;  // a Dict by parameter name, in order
  Tree result;
  std::vector<Condition> conditions;

  // Throws Fault::Type or Fault::Value, with the input, what was expected and what came.
  void check_count(std::size_t count) const;
  void check_inputs(std::span<const Given> given) const;
};

}  // namespace pumice::formats
