// Lowers a script's statements into a graph, for one signature, and makes them functional.
//
// A tensor is a view of a storage, and a storage points at its newest version. A write makes a new
// version, which every alias then reads.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "runtime/executable.h"
#include "runtime/script.h"

namespace pumice::runtime {

class Lowering {
 public:
  // `arguments` are the values of `refs`, as Signature::arguments gives them. Tensors that share
  // written memory are each a list: that memory or the position of the argument that has it, and
  // then sizes, strides and an offset.
  Lowering(const Script& script, graph::Graph& graph, const std::vector<Ref>& refs,
           const std::vector<ops::Argument>& arguments);

  // Lowers from statement `first` on. It stops at the end, or before a statement that must read a
  // number back, and gives that position.
  std::size_t lower_from(std::size_t first);
  // What that statement reads back.
  const std::optional<graph::Value>& question() const { return question_; }

  // Makes a value an output of the graph. A view `of_input` counts the constructor's arguments.
  Outcome::Output output(const Program::Output& wanted);

  // Writes the last version of each input back into it. Call this last.
  void write_inputs();

 private:
  struct Storage {
    graph::Node* version;
    int argument = -1;                 // that it came in as
    graph::Node* original = nullptr;   // its version then
    std::int64_t argument_offset = 0;  // of its first element
    std::optional<int> output{};
  };
  struct View {
    Storage* storage;
    Layout layout;
  };
  struct Target {
    Storage* storage;
    const graph::Node* unwritten;  // the version that the operator was given, until it writes it
  };
  using Binding = std::variant<std::monostate, Scalar, View>;

  ops::Argument evaluate(const Term& term, bool takes_value);
  void lower(const Statement& statement);
  Binding bind_result(const Statement& statement, const graph::Value& result);
  std::vector<Target> targets_of(const Statement& statement);
  static void write(std::vector<Target>& targets, const graph::Value& view,
                    const graph::Value& value);
  void arrange_early(Ref ref);
  Outcome::View new_output(const graph::Value& value);

  const Script& script_;
  graph::Graph& graph_;
  std::deque<Storage> storages_;
  std::vector<Binding> bindings_;                   // by Ref
  std::map<int, const Program::Output*> returned_;  // by Ref
  std::optional<graph::Value> question_;
};

}  // namespace pumice::runtime
