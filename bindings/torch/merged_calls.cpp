#include "merged_calls.h"

#include "tensor.h"

namespace pumice::aten {

at::Tensor MergedCalls::add(const ops::Operator& op, runtime::Form form, Call& call) {
  runtime::Signature& signature = call.signature;
  const DType default_float = supported_dtype(c10::get_default_dtype_as_scalartype());
  const runtime::EagerPlan& eager = *plans_.emplace_back(
      runtime::eager_plan(gpu::Device::get(call.device()), op, form, default_float, signature,
                          graph::Dispatching::Merged));
  at::Tensor result;
  if (form == runtime::Form::Functional && !eager.outputs.empty()) {
    const auto& [dtype, layout] = *eager.outputs[0];
    result = allocate_tensor(call.device(), to_scalar_type(dtype), as_ref(layout.sizes),
                             as_ref(layout.strides));
    signature.buffers.push_back(span_of(result));
  }
  merger_.add(*eager.plan, {signature.buffers.data(), signature.buffers.size()},
              {signature.parameters.data(), signature.parameters.size()});
  return result;
}

void bump_versions(const c10::IValue& list) {
  for (const c10::IValue& tensor : list.toListRef())
    tensor.toTensor().unsafeGetTensorImpl()->bump_version();
}

}  // namespace pumice::aten
