// Finds the overloads in PyTorch's dispatcher that each of Pumice's operators can serve.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "arguments.h"
#include "runtime/eager.h"

namespace pumice::aten {

struct Overload {
  struct Source {
    int index;  // on the stack, or -1 for None
    Role role;
  };

  std::string name;  // such as "add_.Tensor"
  const ops::Operator* op;
  runtime::Form form;
  int stack_size;
  std::vector<Source> sources;  // of the operator's parameters
  std::vector<int> targets;     // the tensors that take its results
  bool returns_list;
  bool replaces_composite = false;  // which must still run if a gradient is wanted
};

// Of one namespace, such as "aten".
std::vector<Overload> find_overloads(std::string_view name_space);

}  // namespace pumice::aten
