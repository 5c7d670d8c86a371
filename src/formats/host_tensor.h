// Tensors in host memory.
#pragma once

#include <cstddef>
#include <memory>

#include "base/dtype.h"
#include "base/layout.h"

namespace pumice::formats {

// The caller's memory, in the host's byte order.
struct HostTensor {
  DType dtype;
  Shape sizes;
  Strides strides;   // any, negative ones too; empty for row-major
  const void* data;  // the element whose indices are all zero
  // Whether it is updated, should the model write this input in place.
  bool is_writable = false;
};

// Row-major, and owns its memory.
struct HostArray {
  DType dtype;
  Shape sizes;
  std::unique_ptr<std::byte[]> data;

  // Leaves the elements unset.
  HostArray(DType type, const Shape& shape);

  std::size_t bytes() const { return numel(sizes) * size_of(dtype); }
  HostTensor view() const { return {dtype, sizes, {}, data.get()}; }
};

// Throws Fault::Value for sizes that are negative, or past the limits.
void check_sizes(const Shape& sizes);

// Each pointer is to the element whose indices are all zero. The layouts have the same sizes.
void copy_elements(DType dtype, void* to, const Layout& to_layout, const void* from,
                   const Layout& from_layout);

}  // namespace pumice::formats
