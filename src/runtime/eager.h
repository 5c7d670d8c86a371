// Eager mode: each call of an operator is a program of that one operator.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "graph/plan.h"
#include "ops/registry.h"
#include "runtime/signature.h"

namespace pumice::runtime {

// Where an operator's results go.
enum class Form : std::uint8_t {
  Functional,  // into new tensors
  InPlace,     // into its first argument
  Out,         // into tensors that follow its arguments
};

struct EagerPlan {
  struct Output {
    DType dtype;
    Layout layout;
  };
  struct Kept {
    int node;
    std::uint64_t bytes;
  };

  // The results. One that is an undefined tensor has no value.
  std::vector<std::optional<Output>> outputs;
  // Empty if an out= tensor has other sizes than its result: resize it, and ask again. For the
  // functional form, its buffers are the signature's and then a new one for each defined result.
  std::optional<graph::Plan> plan;
  // If set, the plan only computes a number of this dtype that the lowering must read back, and
  // then the nodes that the next plan takes as inputs.
  std::optional<DType> question;
  std::vector<Kept> kept;
  // If not 0, a RandomState must supply the call with this many.
  int draws = 0;
};

// Finishes the signature, and finds or makes its plan, which has no question. If a size depends
// on data, this waits for the GPU, and may add buffers to the signature that last as long as the
// pointer does. Errors name the operator.
std::shared_ptr<const EagerPlan> eager_plan(
    gpu::Device& device, const ops::Operator& op, Form form, DType default_float,
    Signature& signature, graph::Dispatching dispatching = graph::Dispatching::Alone);

}  // namespace pumice::runtime
