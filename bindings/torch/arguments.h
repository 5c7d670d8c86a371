// Describes the arguments on PyTorch's stack to the runtime.
#pragma once

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>

#include "runtime/signature.h"

namespace pumice::aten {

// What an argument is for, where its IValue does not say.
enum class Role : std::uint8_t {
  Plain,
  Value,    // a number here is a run-time parameter
  DType,    // an integer here is a ScalarType
  Written,  // the operator writes this tensor
  Indices,  // these tensors may be on the CPU
};

class Call {
 public:
  explicit Call(std::optional<int> device = std::nullopt) : device_(device) {}

  // Throws Fault::Unsupported for what only the CPU can take, such as complex numbers.
  void add(const c10::IValue& value, Role role);
  void add_tensor(const at::TensorBase& tensor, bool is_written);

  // The device that all the tensors are on.
  int device() const;

  runtime::Signature signature;

 private:
  void add_host_tensor(const at::TensorBase& tensor, bool is_written);
  void add_indices(const c10::IValue& list);

  std::optional<int> device_;
  std::vector<at::Tensor> uploads_;
};

DType supported_dtype(c10::ScalarType type);

// The number in a 0-d tensor on the CPU.
Scalar read_scalar(const at::TensorBase& tensor);

}  // namespace pumice::aten
