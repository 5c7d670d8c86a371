#include "tensor.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>

#include "allocator.h"
#include "errors.h"
#include "operators.h"

namespace pumice::aten {
namespace {

// In the order of DType.
constexpr std::array kScalarTypes{c10::kBool,  c10::kByte,   c10::kChar,        c10::kShort,
                                  c10::kInt,   c10::kLong,   c10::kHalf,        c10::kBFloat16,
                                  c10::kFloat, c10::kDouble, c10::kComplexFloat};

c10::Storage allocate_storage(int device, std::size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, allocate_bytes(device, bytes),
          &device_allocator(), /*resizable=*/true};
}

}  // namespace

std::optional<DType> to_dtype(c10::ScalarType type) {
  const auto* found = std::ranges::find(kScalarTypes, type);
  if (found == kScalarTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kScalarTypes.begin());
}

c10::ScalarType to_scalar_type(DType dtype) { return kScalarTypes[static_cast<int>(dtype)]; }

gpu::Buffer* buffer_of(const at::TensorBase& tensor) {
  return find_buffer(tensor.storage().data_ptr());
}

gpu::Span span_of(const at::TensorBase& tensor) {
  if (tensor.numel() == 0) return {};
  const c10::Storage& storage = tensor.storage();
  const std::size_t begin = tensor.storage_offset() * tensor.itemsize();
  const std::size_t size =
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
  TORCH_CHECK(begin + size <= storage.nbytes(), "a tensor of sizes ", tensor.sizes(), " needs ",
              begin + size, " bytes, but its storage has ", storage.nbytes());
  gpu::Buffer* buffer = buffer_of(tensor);
  return {buffer, reinterpret_cast<std::uint64_t>(storage.data()) - buffer->address + begin, size};
}

at::TensorBase make_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                           c10::IntArrayRef strides, std::int64_t offset) {
  constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKey::PrivateUse1);
  constexpr c10::DispatchKeySet kHostKeys(c10::DispatchKey::CPU);
  const c10::DispatchKeySet keys = storage.device_type() == kDeviceType ? kDeviceKeys : kHostKeys;
  at::TensorBase tensor = at::detail::make_tensor_base<c10::TensorImpl>(
      std::move(storage), keys, c10::scalarTypeToTypeMeta(type));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

c10::Storage adopt_storage(int device, gpu::BufferPtr buffer) {
  const std::size_t bytes = buffer ? buffer->size : 0;
  return {c10::Storage::use_byte_size_t(), bytes, adopt_buffer(device, std::move(buffer)),
          &device_allocator(), /*resizable=*/true};
}

at::TensorBase allocate_tensor(int device, c10::ScalarType type, c10::IntArrayRef sizes,
                               c10::IntArrayRef strides) {
  const std::size_t bytes =
      at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(type));
  return make_tensor(allocate_storage(device, bytes), type, sizes, strides);
}

at::TensorBase view_storage(c10::Storage storage, const at::TensorBase& like) {
  at::TensorBase view = make_tensor(std::move(storage), like.scalar_type(), like.sizes(),
                                    like.strides(), like.storage_offset());
  copy_flags(view, like);
  return view;
}

void copy_flags(const at::TensorBase& to, const at::TensorBase& from) {
  to._set_conj(from.is_conj());
  to._set_neg(from.is_neg());
}

void resize(const at::TensorBase& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const std::size_t bytes =
      at::detail::computeStorageNbytes(sizes, strides, tensor.itemsize(), tensor.storage_offset());
  // Memory first, so that running out of it leaves the tensor as it was.
  if (bytes > tensor.storage().nbytes()) resize_storage(tensor.storage(), bytes);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
}

void resize_storage(const c10::Storage& storage, std::size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::Storage resized = allocate_storage(storage.device().index(), bytes);
  if (const auto kept = static_cast<std::int64_t>(std::min(bytes, storage.nbytes())); kept > 0) {
    const at::Tensor to(make_tensor(resized, c10::kByte, {kept}, {1}));
    const at::Tensor from(make_tensor(storage, c10::kByte, {kept}, {1}));
    translate_errors([&] { copy_on_device(to, from); });
  }
  storage.set_data_ptr_noswap(std::move(resized.mutable_data_ptr()));
  storage.set_nbytes(bytes);
}

}  // namespace pumice::aten
