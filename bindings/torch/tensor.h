// Device tensors: their dtypes, their memory, and how they are made and resized.
#pragma once

#include <ATen/core/TensorBase.h>

#include <optional>

#include "base/dtype.h"
#include "base/shape.h"
#include "device.h"
#include "gpu/buffer.h"

namespace pumice::aten {

// Empty for the dtypes that can be stored and moved but not computed on, such as complex.
std::optional<DType> to_dtype(c10::ScalarType type);
c10::ScalarType to_scalar_type(DType dtype);

// Null for an empty storage. A storage may be a slice that starts inside its buffer, so take a
// tensor's position from span_of or its data pointer, never from its storage offset.
gpu::Buffer* buffer_of(const at::TensorBase& tensor);

// The bytes from a tensor's first element to the end of its last, gaps included. Raises if the
// storage has shrunk from under the tensor.
gpu::Span span_of(const at::TensorBase& tensor);

inline c10::IntArrayRef as_ref(const Ints& values) { return {values.data(), values.size()}; }

at::TensorBase make_tensor(c10::Storage storage, c10::ScalarType type, c10::IntArrayRef sizes,
                           c10::IntArrayRef strides, std::int64_t offset = 0);

// A storage that owns the buffer, which may be null.
c10::Storage adopt_storage(int device, gpu::BufferPtr buffer);

// Trusts its sizes and strides, since it is on the path of every operator.
at::TensorBase allocate_tensor(int device, c10::ScalarType type, c10::IntArrayRef sizes,
                               c10::IntArrayRef strides);

// A tensor on `storage`, be that on the host or a device, laid out as `like` is.
at::TensorBase view_storage(c10::Storage storage, const at::TensorBase& like);

// Gives `to` the lazy conjugation and negation of `from`.
void copy_flags(const at::TensorBase& to, const at::TensorBase& from);

// Keeps the storage offset, and grows the storage if it must.
void resize(const at::TensorBase& tensor, c10::IntArrayRef sizes, c10::IntArrayRef strides);

// Keeps the bytes that fit.
void resize_storage(const c10::Storage& storage, std::size_t bytes);

}  // namespace pumice::aten
