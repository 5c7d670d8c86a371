// Calls of operators on many tensors, which run together in a few launches.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "arguments.h"
#include "graph/merger.h"
#include "runtime/eager.h"

namespace pumice::aten {

// Nothing is written before `run`, so a caller that meets an error may still take another way.
class MergedCalls {
 public:
  // Gives the call's new tensor, if it has one. The form is not Out.
  at::Tensor add(const ops::Operator& op, runtime::Form form, Call& call);

  void run() const { merger_.run(); }

 private:
  std::vector<std::shared_ptr<const runtime::EagerPlan>> plans_;
  graph::Merger merger_;
};

// Tells autograd that the tensors of a list have been written.
void bump_versions(const c10::IValue& list);

}  // namespace pumice::aten
