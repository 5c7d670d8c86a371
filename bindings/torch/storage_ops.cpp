#include "storage_ops.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/util/strides.h>

#include <algorithm>

#include "library.h"
#include "tensor.h"

namespace pumice::aten {
namespace {

using c10::IntArrayRef;
using std::optional;

void check_layout(IntArrayRef sizes, IntArrayRef strides) {
  at::detail::check_size_nonnegative(sizes);
  TORCH_CHECK(sizes.size() == strides.size(), "sizes ", sizes, " and strides ", strides,
              " differ in length");
  TORCH_CHECK(std::ranges::all_of(strides, [](std::int64_t stride) { return stride >= 0; }),
              "strides cannot be negative, got ", strides);
}

void restride(const at::Tensor& tensor, optional<c10::MemoryFormat> format) {
  if (format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
}

at::Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<c10::ScalarType> dtype,
                         optional<c10::Layout> /*layout*/, optional<c10::Device> device,
                         optional<bool> pin_memory) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  check_layout(sizes, strides);
  const int index = resolve_device(device ? device->index() : -1);
  return allocate_tensor(index, c10::dtype_or_default(dtype), sizes, strides);
}

at::Tensor empty(IntArrayRef sizes, optional<c10::ScalarType> dtype, optional<c10::Layout> layout,
                 optional<c10::Device> device, optional<bool> pin_memory,
                 optional<c10::MemoryFormat> format) {
  at::Tensor tensor =
      empty_strided(sizes, c10::contiguous_strides(sizes), dtype, layout, device, pin_memory);
  restride(tensor, format);
  return tensor;
}

const at::Tensor& resize_in_place(const at::Tensor& self, IntArrayRef sizes,
                                  optional<c10::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  if (self.sizes() != sizes || format) resize(self, sizes, c10::contiguous_strides(sizes));
  restride(self, format);
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): as the schema demands
}

at::Tensor& set_storage(at::Tensor& self, c10::Storage storage, std::int64_t offset,
                        IntArrayRef sizes, IntArrayRef strides) {
  const auto contiguous = c10::contiguous_strides(sizes);
  if (strides.empty()) strides = contiguous;
  check_layout(sizes, strides);
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  resize(self, sizes, strides);
  return self;
}

at::Tensor& set_empty(at::Tensor& self) {
  const at::TensorBase nothing = allocate_tensor(self.get_device(), self.scalar_type(), {0}, {1});
  return set_storage(self, nothing.storage(), 0, {0}, {1});
}

// Lets `Module.to` move a parameter in place, which keeps tied weights tied.
bool can_swap_data(const at::Tensor& self, const at::Tensor& from) {
  const auto is_plain = [](const at::Tensor& tensor) {
    return tensor.key_set().has(c10::DispatchKey::Dense) && !tensor.is_meta();
  };
  return is_plain(self) && is_plain(from);
}

// With one stream, freed memory is always safe to reuse.
void record_stream(at::Tensor& /*self*/, c10::Stream /*stream*/) {}

}  // namespace

void register_storage_ops(torch::Library& library) {
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(empty_strided));
  library.impl("resize_", TORCH_FN(resize_in_place));
  library.impl("set_", TORCH_FN(set_empty));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  library.impl("record_stream", TORCH_FN(record_stream));

  // ATen's own code for these touches only metadata.
  library.impl("set_.source_Storage", TORCH_FN(at::native::set_));
  library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("view", TORCH_FN(at::native::view));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  library.impl("unfold", TORCH_FN(at::native::unfold));
  library.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  library.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));

  // On both keys, as the composite kernel that it replaces is.
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
  open_library("aten", c10::DispatchKey::AutogradPrivateUse1)
      .impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

}  // namespace pumice::aten
