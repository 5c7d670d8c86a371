// Turns the nodes of an exported graph into a Program's instructions.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/json.h"
#include "runtime/program.h"

namespace pumice::formats::pt2 {

// A Program's name for a node's target: "relu" for "torch.ops.aten.relu.default", and "a::b.c" for
// "torch.ops.a.b.c".
std::string op_name(std::string_view target);

// In nested graphs too.
std::set<std::string> lacking_ops(const Json& graph);

// What each name of a graph stands for.
using Scope = std::unordered_map<std::string_view, runtime::Term>;

class GraphReader {
 public:
  // The program's inputs must be complete.
  explicit GraphReader(runtime::Program& program)
      : program_(program), next_(static_cast<int>(program.inputs.size())) {}

  // Appends the graph's instructions, and returns its outputs. `scope` holds its inputs.
  std::vector<runtime::Term> read(const Json& graph, Scope scope);

 private:
  void add_instruction(const Json& node, Scope& scope);
  void inline_graph(const Json& node, Scope& scope);

  runtime::Program& program_;
  int next_;  // the Ref of the next result
};

}  // namespace pumice::formats::pt2
