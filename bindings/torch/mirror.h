// Stand-ins on the host for the device tensors of one call.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <utility>
#include <vector>

namespace pumice::aten {

// The value with `convert` applied to each defined tensor in it.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& convert);

// Each stand-in keeps its tensor's strides, offset and shared storage, so a CPU kernel sees the
// same aliasing, raises the same overlap errors and picks the same output layout as it would for
// CPU tensors.
class Mirror {
 public:
  explicit Mirror(int device) : device_(device) {}

  at::Tensor to_host(const at::Tensor& tensor, bool written);

  // Copies the written stand-ins back, with any change of shape.
  void write_back() const;

  // A result of the CPU kernel. If it is or views a stand-in, it is or views the device's tensor.
  at::Tensor to_device(const at::Tensor& result) const;

 private:
  struct Pair {
    at::Tensor device;
    at::Tensor host;
    bool written;
  };

  c10::Storage host_storage(const c10::Storage& storage) const;

  int device_;
  std::vector<Pair> pairs_;
};

}  // namespace pumice::aten
