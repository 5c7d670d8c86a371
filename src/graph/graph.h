// The graph of primitives that operators lower to.
//
// A node is a flat array, and a value is a strided view of one. So views are not nodes, cost
// nothing, and keep the very strides that PyTorch would give them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/hash.h"
#include "base/layout.h"
#include "base/scalar.h"
#include "expr/expr.h"
#include "graph/passes.h"
#include "kernels/body.h"
#include "kernels/launch.h"
#include "kernels/rows/rows.h"

namespace pumice::graph {

class Graph;
struct Node;

struct Value {
  Node* node = nullptr;  // null for an undefined tensor
  Layout layout;
  bool is_number = false;  // a Python number, which ranks lowest in type promotion

  Graph& graph() const;
  DType dtype() const;
  const Shape& sizes() const { return layout.sizes; }
  const Strides& strides() const { return layout.strides; }
  std::int64_t rank() const { return layout.rank(); }
  std::int64_t numel() const { return layout.numel(); }
  // Accepts a negative dim. A 0-d value has one element along dim 0.
  std::int64_t size(std::int64_t dim) const;

  // Another view of the same node.
  Value with(Layout other) const { return {node, std::move(other)}; }
};

using Values = SmallVector<Value, 3>;

// A primitive with a kernel family of its own, such as a matmul or a scan.
class Primitive {
 public:
  virtual ~Primitive() = default;

  // Digests its kind and its options: all that, with its inputs, decides what it computes.
  virtual void describe(Hasher& hasher) const = 0;

  // Whether maps may fuse into its inputs, which pays if it reads each element about once.
  // Otherwise input i has the dims of its value, and that value as its only operand.
  virtual bool fuses_inputs() const { return false; }

  // Whether output 0 may lie where an input does: each element is last read by its own writer.
  virtual bool runs_in_place() const { return false; }

  // inputs[i].values[0] is an element of input i. Result 0 of outputs[0] takes the node's own
  // elements, and that of outputs[1] its extra output. An output that nobody reads has no stores.
  virtual void plan(kernels::Launches& launches, std::span<const kernels::Body> inputs,
                    std::span<const kernels::Body> outputs) const = 0;
};

// A buffer of the caller's.
struct Input {
  int name;  // the caller's, which is the same in each graph of a program
  int alignment = kernels::kVectorBytes;
  bool shadowed = false;   // part of it may also be another input, which the graph writes
  bool is_steady = false;  // it seldom moves, and seldom changes unless the graph writes it
};
// A scalar of the caller's.
struct Parameter {
  int index;
};
struct Number {
  Scalar value;
};
// 0, 1, 2, ...
struct Iota {};
// An expression over the inputs, which have the node's sizes.
struct Map {
  Expr expr;
};
// Input 0, displaced by the indices in the other inputs. All have the node's sizes.
struct Gather {
  struct Step {
    std::int64_t size;
    std::int64_t stride;
  };
  SmallVector<Step, 2> steps;
  bool wraps;
};
// Combines the input along `dims`. The node has the other dims.
struct Reduce {
  kernels::Reduction reduction;
  Dims dims;
};
// Puts each input in a region of the node, in order. Any further inputs are indices, which displace
// the last region as they would a gather.
struct Assemble {
  std::vector<Layout> regions;
  Gather scatter{};
};
// Puts input 0 in a region of one of the graph's inputs. Other nodes see what was there before.
struct Write {
  Node* target;
  Layout region;
};
struct Kernel {
  std::shared_ptr<const Primitive> primitive;
  const Node* extra = nullptr;
};
// A second output.
struct Extra {
  const Node* of;
};

using Operation = std::variant<Input, Parameter, Number, Iota, Map, Gather, Reduce, Assemble, Write,
                               Kernel, Extra>;

struct Node {
  Graph* graph;
  int id;  // rises from inputs to their users
  DType dtype;
  Layout layout;  // dense
  Operation operation;
  Values inputs;
  std::string_view origin;  // the operator that made it
  std::uint64_t digest;
  bool is_steady;  // it depends on no input that changes from call to call

  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
};

// Whether kernels produce the node's elements, rather than the caller or thin air.
bool is_computed(const Node& node);
inline bool is_in_memory(const Node& node) { return is_computed(node) || node.as<Input>(); }
// Whether the node is a map from one narrower array, which is cheaper to read than the node is.
bool is_widening(const Node& node);

// Thrown by Graph::read_back. Whoever lowers must plan and run the graph up to this 0-d value, and
// then lower the operator again with the answer.
struct ReadBack {
  Value value;
};

class Graph {
 public:
  // `default_float` is torch.get_default_dtype().
  explicit Graph(DType default_float = DType::Float32, const Passes& passes = {})
      : default_float_(default_float), passes_(passes) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // The whole of a new node, or of an equal one that is already there.
  Value add(DType dtype, Layout layout, Operation operation, Values inputs = {});

  // The next of the caller's buffers, as the layout sees it.
  Value input(DType dtype, const Layout& layout, const Input& input);
  // Makes a computed node the next of the caller's buffers.
  void turn_into_input(const Node& node);
  // A 0-d value that changes from call to call with no new plan.
  Value parameter(int index, DType dtype);
  // A 0-d value that changes from plan to plan with no new shader.
  Value number(const Scalar& value, DType dtype);

  // Asks for a value in the next of the caller's output buffers, and gives its layout there.
  Layout output(const Value& value);
  // Overwrites a view of an input, once all else has run.
  void write(const Value& target, const Value& value);

  // Makes each call refuse a scalar that the dtype cannot hold. Other values always pass.
  void check_fits(const Value& value, DType dtype);

  // The number that the GPU computes for a 0-d value: `answer`, once. Otherwise throws ReadBack.
  Scalar read_back(const Value& value);

  struct RangeCheck {
    int parameter;
    DType dtype;
  };

  DType default_float() const { return default_float_; }
  const Passes& passes() const { return passes_; }
  const std::deque<Node>& nodes() const { return nodes_; }
  const std::vector<const Node*>& inputs() const { return inputs_; }
  const std::vector<const Node*>& outputs() const { return outputs_; }
  const std::vector<const Node*>& writes() const { return writes_; }
  bool is_written(const Node& input) const;
  const std::vector<RangeCheck>& range_checks() const { return range_checks_; }

  // Set by whoever lowers.
  std::string_view current_operator;
  std::optional<Scalar> answer;
  // If set, it takes the writes, as a view of the target and a value of its dtype and sizes.
  std::function<void(const Value& target, const Value& value)> on_write;

 private:
  Node& append(Node node);

  DType default_float_;
  Passes passes_;
  std::deque<Node> nodes_;
  std::unordered_map<std::uint64_t, Node*> by_digest_;
  std::vector<const Node*> inputs_;
  std::vector<const Node*> outputs_;
  std::vector<const Node*> writes_;
  std::vector<RangeCheck> range_checks_;
};

inline Graph& Value::graph() const { return *node->graph; }
inline DType Value::dtype() const { return node->dtype; }

}  // namespace pumice::graph
