#include "fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <span>

#include "base/settings.h"
#include "base/stats.h"
#include "device.h"
#include "generator.h"
#include "library.h"
#include "mirror.h"

namespace pumice::aten {
namespace {

using torch::jit::Stack;

constexpr const char* kConvolution = "aten::convolution_overrideable";

c10::OperatorHandle find_op(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

bool is_mutable(const c10::Argument& argument) {
  // The schemas of the batch norms hide that they update these.
  if (argument.name() == "running_mean" || argument.name() == "running_var") return true;
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// As on CUDA: scalars, the indices of `x[i]`, and the lengths of CTC loss.
bool may_be_on_host(const c10::Argument& argument, const at::Tensor& tensor) {
  if (tensor.dim() == 0 && !is_mutable(argument)) return true;
  return *argument.type() == *c10::ListType::ofOptionalTensors() ||
         argument.name().ends_with("_lengths");
}

// The one device of a call.
int device_of(const c10::FunctionSchema& schema, std::span<const c10::IValue> values) {
  std::optional<c10::Device> common;
  const auto meet = [&](c10::Device device) {
    TORCH_CHECK(!common || device == *common, schema.name(),
                ": Expected all tensors to be on the same device, but found at least two devices, ",
                *common, " and ", device, "!");
    common = device;
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].isDevice() && values[i].toDevice().is_privateuseone()) {
      meet(torch_device(resolve_device(values[i].toDevice().index())));
    }
    map_tensors(values[i], [&](const at::Tensor& tensor) {
      if (!tensor.is_cpu() || !may_be_on_host(schema.arguments()[i], tensor)) meet(tensor.device());
      return tensor;
    });
  }
  // A generator alone can bring a call to the device.
  TORCH_CHECK(common && common->is_privateuseone(), schema.name(),
              ": a vulkan generator needs vulkan tensors");
  return common->index();
}

bool is_generator(const c10::Argument& argument) {
  return c10::GeneratorType::get()->isSubtypeOf(*argument.type());
}

c10::IValue to_host(const c10::Argument& argument, const c10::IValue& value, int device,
                    Mirror& mirror) {
  if (value.isDevice()) return c10::Device(c10::kCPU);
  if (is_generator(argument)) {
    const bool given = value.isGenerator() && value.toGenerator().defined();
    return draw_cpu_generator(given ? value.toGenerator() : default_generator(device));
  }
  return map_tensors(value, [&](const at::Tensor& tensor) {
    return tensor.is_cpu() ? tensor : mirror.to_host(tensor, is_mutable(argument));
  });
}

void call_cpu_kernel(const c10::OperatorHandle& op, Stack& stack) {
  if (op.schema().name() == kConvolution) {
    call_cpu_kernel(find_op("aten::convolution"), stack);
  } else {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  }
}

// Dropout takes no generator, so the CPU's default one stands in for the device's during the call.
void call_with_borrowed_generator(const c10::OperatorHandle& op, Stack& stack, int device) {
  at::Generator host = at::detail::getDefaultCPUGenerator();
  const auto exchange = [&](const at::Tensor& state) {
    const std::scoped_lock lock(host.mutex());
    at::Tensor previous = host.get_state();
    host.set_state(state);
    return previous;
  };
  const at::Tensor saved = exchange(draw_cpu_generator(default_generator(device)).get_state());
  const auto restore = c10::make_scope_exit([&] { exchange(saved); });
  call_cpu_kernel(op, stack);
}

bool is_first_fallback(std::string_view op) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  return seen.emplace(op).second;
}

void missing_kernel(const c10::OperatorHandle& op, Stack* stack) {
  run_on_cpu(op, stack, "it has no Vulkan kernel");
}

}  // namespace

void run_on_cpu(const c10::OperatorHandle& op, Stack* stack, std::string_view reason) {
  const c10::FunctionSchema& schema = op.schema();
  const std::vector<c10::Argument>& arguments = schema.arguments();
  const std::span<const c10::IValue> values = std::span(*stack).last(arguments.size());
  const int device = device_of(schema, values);
  report_fallback(c10::toString(op.operator_name()), reason);

  Mirror mirror(device);
  if (schema.name().starts_with("aten::as_strided")) {
    // These reach past their tensor, into the rest of its storage.
    const at::Tensor& self = values[0].toTensor();
    const auto count = static_cast<std::int64_t>(self.storage().nbytes() / self.itemsize());
    mirror.to_host(self.as_strided({count}, {1}, 0), /*written=*/false);
  }
  Stack host;
  for (std::size_t i = 0; i < values.size(); ++i) {
    host.push_back(to_host(arguments[i], values[i], device, mirror));
  }
  if (op.hasTag(at::Tag::nondeterministic_seeded) &&
      std::ranges::none_of(arguments, is_generator)) {
    call_with_borrowed_generator(op, host, device);
  } else {
    call_cpu_kernel(op, host);
  }
  mirror.write_back();

  torch::jit::drop(*stack, arguments.size());
  for (const c10::IValue& result : host) {
    stack->push_back(
        map_tensors(result, [&](const at::Tensor& tensor) { return mirror.to_device(tensor); }));
  }
}

void report_fallback(std::string_view op, std::string_view reason) {
  TORCH_CHECK_NOT_IMPLEMENTED(setting("PUMICE_STRICT") != "1", op,
                              " would run on the CPU, which PUMICE_STRICT=1 forbids: ", reason);
  ++stats().cpu_fallbacks;
  if (is_first_fallback(op)) {
    TORCH_WARN(op, " runs on the CPU: ", reason);
  }
}

void register_fallback() {
  open_library("_", c10::DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<&missing_kernel>());
}

}  // namespace pumice::aten
