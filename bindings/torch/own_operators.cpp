#include "own_operators.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include "library.h"
#include "ops/registry.h"

namespace pumice::aten {
namespace {

// PyTorch's own stand-in for a derivative would skip `count_writes`.
void refuse_gradients(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                      torch::jit::Stack* stack) {
  for (const c10::IValue& value : torch::jit::last(*stack, handle.schema().arguments().size())) {
    TORCH_CHECK(
        !c10::GradMode::is_enabled() || !value.isTensor() || !value.toTensor().requires_grad(),
        handle.schema().name(), " has no derivative: call it under torch.no_grad()");
  }
  handle.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
}

// Autograd and torch.compile learn of a write from the tensor's version.
void count_writes(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const std::vector<c10::Argument>& parameters = handle.schema().arguments();
  for (std::size_t i = 0; const c10::IValue& value : torch::jit::last(*stack, parameters.size())) {
    const c10::AliasInfo* alias = parameters[i++].alias_info();
    if (alias != nullptr && alias->isWrite() && value.isTensor()) {
      value.toTensor().unsafeGetTensorImpl()->bump_version();
    }
  }
  const at::AutoDispatchBelowADInplaceOrView below;
  handle.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

}  // namespace

void define_own_operators() {
  // Never freed, since a library takes its operators with it.
  auto& schemas = *new torch::Library(torch::Library::FRAGMENT, "pumice", {}, __FILE__, __LINE__);
  torch::Library& autograd = open_library("pumice", c10::DispatchKey::Autograd);
  torch::Library& in_place = open_library("pumice", c10::DispatchKey::ADInplaceOrView);
  for (const auto& [name, op] : ops::registry().operators()) {
    if (!name.starts_with("pumice::")) continue;
    schemas.def(op.schema.text.c_str(), {at::Tag::pt2_compliant_tag});
    if (!op.schema.text.contains('!')) {
      autograd.impl(name.c_str(), torch::autograd::autogradNotImplementedFallback());
      continue;
    }
    autograd.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<&refuse_gradients>());
    in_place.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<&count_writes>());
  }
}

}  // namespace pumice::aten
