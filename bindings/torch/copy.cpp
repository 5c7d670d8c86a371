#include "copy.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_local_scalar_dense_native.h>

#include "errors.h"
#include "fallback.h"
#include "library.h"
#include "operators.h"
#include "tensor.h"

namespace pumice::aten {
namespace {

bool same_flags(const at::Tensor& a, const at::Tensor& b) {
  return a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

// Whether the same bits stand for the same value in both.
bool same_encoding(const at::Tensor& a, const at::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && same_flags(a, b);
}

// Whether the same bytes stand for the same tensor in both.
bool same_format(const at::Tensor& a, const at::Tensor& b) {
  if (!same_encoding(a, b) || a.sizes() != b.sizes()) return false;
  for (std::int64_t dim = 0; dim < a.dim(); ++dim) {
    if (a.size(dim) > 1 && a.stride(dim) != b.stride(dim)) return false;
  }
  return true;
}

// A tensor with no gaps, with the sizes and order of dims of `shape` and the encoding of `values`.
at::Tensor staging(c10::Device device, const at::Tensor& shape, const at::Tensor& values) {
  const std::vector<std::int64_t> strides =
      shape.is_non_overlapping_and_dense()
          ? shape.strides().vec()
          : at::infer_dense_strides(shape.sizes(), shape.strides());
  const c10::ScalarType type = values.scalar_type();
  at::Tensor result(device.is_cpu()
                        ? at::detail::empty_strided_cpu(shape.sizes(), strides, type)
                        : allocate_tensor(device.index(), type, shape.sizes(), strides));
  copy_flags(result, values);
  return result;
}

// Conversions happen on the host, which knows every dtype. Broadcasts and gaps are left to the GPU.
void upload(const at::Tensor& to, const at::Tensor& from) {
  if (!to.is_non_overlapping_and_dense() || to.numel() != from.numel()) {
    const at::Tensor packed = staging(to.device(), from, to);
    upload(packed, from);
    copy_on_device(to, packed);
  } else if (from.is_cpu() && same_format(to, from)) {
    upload_span(to, from);
  } else {
    upload_span(to, staging(c10::kCPU, to, to).copy_(from));
  }
}

void download(const at::Tensor& to, const at::Tensor& from) {
  if (!from.is_non_overlapping_and_dense()) {
    const at::Tensor packed = staging(from.device(), to.sizes() == from.sizes() ? to : from, from);
    copy_on_device(packed, from);
    download(to, packed);
  } else if (to.is_cpu() && same_format(to, from)) {
    download_span(to, from);
  } else {
    const at::Tensor host = staging(c10::kCPU, from, from);
    download_span(host, from);
    to.copy_(host);
  }
}

// What a tensor's memory holds, before any conjugation or negation.
at::Tensor unflagged(const at::Tensor& x) {
  const at::Tensor plain = x.is_conj() ? x._conj() : x;
  return x.is_neg() ? plain._neg_view() : plain;
}

// What the memory of `to` must hold for it to equal `from`.
at::Tensor encoded_like(const at::Tensor& to, const at::Tensor& from) {
  const at::Tensor held = unflagged(from);
  const at::Tensor turned = to.is_conj() != from.is_conj() ? held.conj_physical() : held;
  return to.is_neg() != from.is_neg() ? turned.neg() : turned;
}

void copy_within_device(const at::Tensor& to, const at::Tensor& from) {
  if (to.const_data_ptr() == from.const_data_ptr() && same_format(to, from)) return;
  at::assert_no_partial_overlap(to, from);
  try {
    copy_on_device(unflagged(to), encoded_like(to, from));
  } catch (const Error& error) {
    if (error.fault() != Fault::Unsupported) throw;
    report_fallback("aten::copy_", error.what());
    download(to, from);
  }
}

// Every copy is done with the host's memory when it returns, so `non_blocking` changes nothing.
at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  TORCH_CHECK(at::is_expandable_to(from.sizes(), to.sizes()), "copy_: cannot broadcast ",
              from.sizes(), " to ", to.sizes());
  at::assert_no_internal_overlap(to);
  if (to.numel() == 0) return to;
  translate_errors([&] {
    if (to.device() == from.device()) {
      copy_within_device(to, from);
    } else if (to.is_privateuseone()) {
      upload(to, from);
    } else {
      download(to, from);
    }
  });
  return to;
}

at::Tensor copy_from_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return copy_from(from, to.resize_(from.sizes()), /*non_blocking=*/false);
}

c10::Scalar download_scalar(const at::Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "an empty tensor cannot be converted to a scalar");
  const at::Tensor host(at::detail::empty_cpu({}, self.scalar_type()));
  download_span(host, self.numel() == 1 ? self : self.as_strided({}, {}));
  return at::native::_local_scalar_dense_cpu(host);
}

}  // namespace

void upload_span(const at::TensorBase& to, const at::TensorBase& from) {
  if (to.numel() == 0) return;
  gpu::Stream& stream = open_device(to.get_device()).stream();
  translate_errors([&] { stream.upload(span_of(to), from.const_data_ptr()); });
}

void download_span(const at::TensorBase& to, const at::TensorBase& from) {
  if (from.numel() == 0) return;
  gpu::Stream& stream = open_device(from.get_device()).stream();
  translate_errors([&] { stream.download(to.mutable_data_ptr(), span_of(from)); });
}

void register_copies(torch::Library& library) {
  library.impl("_copy_from", TORCH_FN(copy_from));
  library.impl("_copy_from_and_resize", TORCH_FN(copy_from_and_resize));
  library.impl("_local_scalar_dense", TORCH_FN(download_scalar));

  // PyTorch resolves these flags by copying, so a copy that waited for that would never end.
  for (const c10::DispatchKey key : {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
    open_library("aten", key).impl("_copy_from", torch::CppFunction::makeFallthrough());
  }
}

}  // namespace pumice::aten
