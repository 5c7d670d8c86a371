// A linked program, and what is known of it before any shape is.
#pragma once

#include <vector>

#include "graph/passes.h"
#include "runtime/link.h"

namespace pumice::runtime {

struct Script {
  // Turns off the passes that change strides, if the program could tell.
  Script(const Program& program, const graph::Passes& wanted);

  std::vector<Program::Input> inputs;
  std::vector<Statement> statements;
  std::vector<Program::Output> outputs;
  DType default_float;
  graph::Passes passes;

  // By Ref.
  std::vector<bool> may_be_written;  // itself, or through an alias
  std::vector<int> last_use;         // a statement, or one past the last for an output
};

}  // namespace pumice::runtime
