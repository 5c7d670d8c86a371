#include "mirror.h"

#include <ATen/core/ivalue.h>
#include <c10/core/CPUAllocator.h>

#include "copy.h"
#include "tensor.h"

namespace pumice::aten {

c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& convert) {
  if (value.isTensor() && value.toTensor().defined()) return convert(value.toTensor());
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef())
    list.push_back(map_tensors(element, convert));
  return list;
}

c10::Storage Mirror::host_storage(const c10::Storage& storage) const {
  for (const Pair& pair : pairs_) {
    if (pair.device.storage().is_alias_of(storage)) return pair.host.storage();
  }
  // Only the spans of the call's tensors are filled, so the other pages are never touched.
  return {c10::Storage::use_byte_size_t(), storage.sym_nbytes(), c10::GetCPUAllocator(),
          storage.resizable()};
}

at::Tensor Mirror::to_host(const at::Tensor& tensor, bool written) {
  for (Pair& pair : pairs_) {
    if (pair.device.is_same(tensor)) {
      pair.written |= written;
      return pair.host;
    }
  }
  at::Tensor host(view_storage(host_storage(tensor.storage()), tensor));
  download_span(host, tensor);
  pairs_.push_back({tensor, host, written});
  return host;
}

void Mirror::write_back() const {
  for (const auto& [device, host, written] : pairs_) {
    if (!written) continue;
    if (device.sizes() != host.sizes() || device.strides() != host.strides()) {
      resize(device, host.sizes(), host.strides());
    }
    copy_flags(device, host);
    upload_span(device, host);
  }
}

at::Tensor Mirror::to_device(const at::Tensor& result) const {
  TORCH_CHECK_NOT_IMPLEMENTED(result.key_set().has(c10::DispatchKey::Dense),
                              "the vulkan device has no sparse, nested or quantized tensors");
  for (const Pair& pair : pairs_) {
    if (pair.host.is_same(result)) return pair.device;
  }
  for (const Pair& pair : pairs_) {
    if (pair.host.is_alias_of(result)) return view_storage(pair.device.storage(), result);
  }
  const at::Tensor values = result._is_zerotensor() ? result.clone() : result;
  at::Tensor moved(
      allocate_tensor(device_, values.scalar_type(), values.sizes(), values.strides()));
  copy_flags(moved, values);
  upload_span(moved, values);
  return moved;
}

}  // namespace pumice::aten
