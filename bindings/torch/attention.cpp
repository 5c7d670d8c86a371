#include "attention.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include "kernels/attention/tiling.h"

namespace pumice::aten {
namespace {

// The fused kernel has no forward derivative and no batching rule.
bool is_plain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kTransforms(
      {c10::DispatchKey::FuncTorchBatched, c10::DispatchKey::FuncTorchGradWrapper});
  return !tensor.is_nested() && !tensor.key_set().has_any(kTransforms) &&
         !tensor._fw_grad(/*level=*/0).defined();
}

bool needs_gradient(const at::Tensor& tensor) {
  return c10::GradMode::is_enabled() && tensor.requires_grad();
}

// The backward kernels sum over a group of heads, but over no other broadcast.
bool has_backward(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  if (key.dim() != query.dim() || value.dim() != query.dim()) return false;
  for (std::int64_t dim = 0; dim < query.dim() - 2; ++dim) {
    const bool suits = dim == query.dim() - 3 ? key.sym_size(dim) <= query.sym_size(dim)
                                              : key.sym_size(dim) == query.sym_size(dim);
    if (!suits || key.sym_size(dim) != value.sym_size(dim)) return false;
  }
  return query.sym_numel() > 0 && value.sym_numel() > 0;
}

bool has_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                bool grouped) {
  const c10::ScalarType type = query.scalar_type();
  if (type != at::kFloat && type != at::kHalf && type != at::kBFloat16) return false;
  if (key.sym_size(-1) > kernels::kLargestHead || value.sym_size(-1) > kernels::kLargestHead) {
    return false;
  }
  // PyTorch's shape function for traced tensors knows only four dims, and no broadcasting.
  const bool is_traced = query.key_set().has_any(c10::python_ks);
  if (is_traced &&
      (query.dim() != 4 || key.dim() != 4 || value.dim() != 4 ||
       query.sym_size(0) != key.sym_size(0) || query.sym_size(0) != value.sym_size(0) ||
       query.sym_size(1) < key.sym_size(1) || query.sym_size(1) < value.sym_size(1))) {
    return false;
  }
  // The fused operator is not told whether heads may be grouped, so it groups all that it can.
  const auto heads = [](const at::Tensor& x) { return x.dim() > 2 ? x.sym_size(-3) : 1; };
  const auto suits = [&](const at::Tensor& x) {
    return heads(x) == heads(query) || heads(x) == 1 || (grouped && heads(x) < heads(query));
  };
  return suits(key) && suits(value);
}

// Asking for any fused backend, as code written for CUDA does, asks for this one.
bool user_allows_fused() {
  const at::Context& context = at::globalContext();
  return context.userEnabledOverrideableSDP() || !context.userEnabledMathSDP();
}

std::int64_t choose_backend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const std::optional<at::Tensor>& mask, double /*dropout*/,
                            bool /*causal*/, std::optional<double> /*scale*/, bool grouped) {
  const bool trains = needs_gradient(query) || needs_gradient(key) || needs_gradient(value);
  const bool fused = user_allows_fused() && is_plain(query) && is_plain(key) && is_plain(value) &&
                     (!mask || (is_plain(*mask) && !needs_gradient(*mask))) &&
                     has_kernel(query, key, value, grouped) &&
                     (!trains || has_backward(query, key, value));
  return static_cast<std::int64_t>(fused ? at::SDPBackend::overrideable : at::SDPBackend::math);
}

}  // namespace

void register_attention(torch::Library& library) {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(&choose_backend);
  library.impl("_fused_sdp_choice", &choose_backend);
}

}  // namespace pumice::aten
