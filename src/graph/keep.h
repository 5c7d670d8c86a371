// Lets a lowering that reads a number back keep what it computed on the way.
#pragma once

#include "graph/graph.h"

namespace pumice::graph {

// Whoever lowers the operator again may give it these nodes as inputs, so that they are computed
// once. They have the same ids in both graphs.
struct ReadBackAndKeep : ReadBack {
  Values kept;
};

// As Graph::read_back. A primitive's second output may be kept only with its first.
inline Scalar read_back_and_keep(const Value& question, const Values& kept) {
  Graph& graph = question.graph();
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): not an error
  if (!graph.answer) throw ReadBackAndKeep{{question}, kept};
  return graph.read_back(question);
}

}  // namespace pumice::graph
