#include "arguments.h"

#include <ATen/core/Tensor.h>

#include "tensor.h"

namespace pumice::aten {
namespace {

Scalar to_scalar(const c10::Scalar& value) {
  if (value.isComplex()) {
    const auto number = static_cast<c10::complex<float>>(value.toComplexDouble());
    return Scalar::complex(number.real(), number.imag());
  }
  if (value.isFloatingPoint()) return value.toDouble();
  return value.isBoolean() ? Scalar(value.toBool()) : Scalar(value.toLong());
}

[[noreturn]] void fail_on_two_devices(const std::string& a, const std::string& b) {
  fail(Fault::Runtime,
       "Expected all tensors to be on the same device, but found at least two devices, {} and {}",
       a, b);
}

}  // namespace

// Python's numbers arrive as tensors of these first two types, and item() is slow.
Scalar read_scalar(const at::TensorBase& tensor) {
  if (tensor.scalar_type() == at::kDouble)
    return *static_cast<const double*>(tensor.const_data_ptr());
  if (tensor.scalar_type() == at::kLong) {
    return *static_cast<const std::int64_t*>(tensor.const_data_ptr());
  }
  return to_scalar(at::Tensor(tensor).item());
}

DType supported_dtype(c10::ScalarType type) {
  if (const std::optional<DType> dtype = to_dtype(type)) return *dtype;
  fail(Fault::Unsupported, "{} has no kernels", c10::toString(type));
}

void Call::add(const c10::IValue& value, Role role) {
  if (value.isTensor()) {
    add_tensor(value.toTensor(), role == Role::Written);
  } else if (value.isInt() && role == Role::DType) {
    signature.constant(static_cast<int>(supported_dtype(value.toScalarType())));
  } else if (value.isScalar()) {
    const Scalar number = to_scalar(value.toScalar());
    role == Role::Value ? signature.parameter(number, number.dtype(), true)
                        : signature.constant(number);
  } else if (value.isString()) {
    signature.text(value.toStringView());
  } else if (role == Role::Indices) {
    add_indices(value);
  } else if (value.isList()) {
    signature.list(value.toListRef().size());
    for (const c10::IValue& element : value.toListRef()) add(element, Role::Plain);
  } else {
    signature.none();
  }
}

void Call::add_tensor(const at::TensorBase& tensor, bool is_written) {
  if (!tensor.defined()) return signature.none();
  const c10::Device device = tensor.device();
  if (!device.is_privateuseone()) return add_host_tensor(tensor, is_written);
  if (device_.value_or(device.index()) != device.index()) {
    fail_on_two_devices(c10::Device(device.type(), *device_).str(), device.str());
  }
  device_ = device.index();
  // PyTorch leaves this flag to the products.
  if (tensor.is_conj()) [[unlikely]] {
    check(!is_written, Fault::Unsupported, "it writes to a conjugated view");
    return add_tensor(uploads_.emplace_back(at::Tensor(tensor).resolve_conj()), false);
  }
  signature.tensor(supported_dtype(tensor.scalar_type()), tensor.sizes(), tensor.strides(),
                   span_of(tensor), {is_written});
}

void Call::add_host_tensor(const at::TensorBase& tensor, bool is_written) {
  if (!tensor.is_cpu() || tensor.dim() != 0 || is_written) {
    fail_on_two_devices(c10::get_privateuse1_backend(), tensor.device().str());
  }
  const Scalar value = read_scalar(tensor);
  const bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
  signature.parameter(value, is_number ? value.dtype() : supported_dtype(tensor.scalar_type()),
                      is_number);
}

void Call::add_indices(const c10::IValue& list) {
  signature.list(list.toListRef().size());
  for (const c10::IValue& index : list.toListRef()) {
    if (device_ && index.isTensor() && index.toTensor().defined() && index.toTensor().is_cpu()) {
      const c10::Device device(c10::kPrivateUse1, static_cast<c10::DeviceIndex>(*device_));
      add_tensor(uploads_.emplace_back(index.toTensor().to(device)), false);
    } else {
      add(index, Role::Plain);
    }
  }
}

int Call::device() const { return device_ ? *device_ : current_device(); }

}  // namespace pumice::aten
