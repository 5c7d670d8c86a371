#include "operators.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>

#include "arguments.h"
#include "errors.h"
#include "fallback.h"
#include "generator.h"
#include "library.h"
#include "overloads.h"
#include "tensor.h"

namespace pumice::aten {
namespace {

using runtime::EagerPlan;
using runtime::Form;

std::shared_ptr<const EagerPlan> find_plan(const ops::Operator& op, Form form, Call& call) {
  const DType default_float = supported_dtype(c10::get_default_dtype_as_scalartype());
  return runtime::eager_plan(gpu::Device::get(call.device()), op, form, default_float,
                             call.signature);
}

at::Generator generator_among(c10::ArrayRef<c10::IValue> arguments, int device) {
  for (const c10::IValue& argument : arguments) {
    if (argument.isGenerator() && argument.toGenerator().defined()) return argument.toGenerator();
  }
  return default_generator(device);
}

void run(const EagerPlan& eager, Call& call, c10::ArrayRef<c10::IValue> arguments = {}) {
  runtime::Signature& signature = call.signature;
  if (eager.draws > 0) {
    state_of(generator_among(arguments, call.device())).supply(eager.draws, signature);
  }
  eager.plan->run({signature.buffers.data(), signature.buffers.size()},
                  {signature.parameters.data(), signature.parameters.size()});
}

// The one boxed kernel, which serves every overload.
class BoxedKernel : public c10::OperatorKernel {
 public:
  explicit BoxedKernel(Overload overload) : overload_(std::move(overload)) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    try {
      call(handle, *stack);
    } catch (const Error& error) {
      const bool cpu_has_it = handle.schema().name().starts_with("aten::") ||
                              handle.hasComputedKernelForDispatchKey(c10::DispatchKey::CPU);
      if (error.fault() != Fault::Unsupported || !cpu_has_it) rethrow(error);
      run_on_cpu(handle, stack, error.what());
    }
  }

 private:
  using Results = SmallVector<at::Tensor, 3>;

  void call(const c10::OperatorHandle& handle, torch::jit::Stack& stack) const {
    const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, overload_.stack_size);
    Results results = overload_.form == Form::Functional ? compute(arguments) : write(arguments);
    torch::jit::drop(stack, overload_.stack_size);
    if (overload_.returns_list) {
      stack.emplace_back(at::TensorList(results.data(), results.size()));
    } else {
      for (std::size_t i = 0; i < results.size(); ++i) {
        // Lowerings leave out the sizes that some operators return for their backward pass.
        const bool is_size = !results[i].defined() &&
                             handle.schema().returns()[i].type()->kind() == c10::TypeKind::IntType;
        is_size ? stack.emplace_back(0) : stack.emplace_back(std::move(results[i]));
      }
    }
  }

  void describe(c10::ArrayRef<c10::IValue> arguments, Call& call) const {
    for (const auto& [index, role] : overload_.sources) {
      index < 0 ? call.signature.none() : call.add(arguments[index], role);
    }
  }

  Results compute(c10::ArrayRef<c10::IValue> arguments) const {
    Call call;
    describe(arguments, call);
    const auto eager = find_plan(*overload_.op, Form::Functional, call);
    Results results;
    for (const std::optional<EagerPlan::Output>& output : eager->outputs) {
      at::Tensor& result = results.emplace_back();
      if (!output) continue;
      result = allocate_tensor(call.device(), to_scalar_type(output->dtype),
                               as_ref(output->layout.sizes), as_ref(output->layout.strides));
      call.signature.buffers.push_back(span_of(result));
    }
    run(*eager, call, arguments);
    return results;
  }

  Results write(c10::ArrayRef<c10::IValue> arguments) const {
    Call call;
    describe(arguments, call);
    Results targets;
    for (const int index : overload_.targets) {
      const at::Tensor& target = targets.emplace_back(arguments[index].toTensor());
      if (overload_.form == Form::Out) call.add_tensor(target, true);
      for (const c10::IValue& other : arguments) {
        const bool is_alias = other.isTensor() && other.toTensor().has_storage() &&
                              other.toTensor().is_alias_of(target);
        if (is_alias) at::assert_no_partial_overlap(target, other.toTensor());
        if (!other.isTensorList()) continue;
        for (const c10::IValue& element : other.toListRef())
          at::assert_no_overlap(target, element.toTensor());
      }
    }
    const auto eager = find_plan(*overload_.op, overload_.form, call);
    if (eager->plan) {
      run(*eager, call, arguments);
      return targets;
    }
    for (std::size_t i = 0; const std::optional<EagerPlan::Output>& output : eager->outputs) {
      const at::Tensor& target = targets[i++];
      at::assert_no_internal_overlap(target);
      if (output && at::native::resize_output_check(target, as_ref(output->layout.sizes))) {
        resize(target, as_ref(output->layout.sizes), as_ref(output->layout.strides));
      }
    }
    return write(arguments);
  }

  Overload overload_;
};

// Autograd's kernel for an operator that replaces a composite, and so has no derivative of its own.
void compose_if_differentiated(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                               torch::jit::Stack* stack) {
  const auto is_differentiated = [](const c10::IValue& argument) {
    if (!argument.isTensor()) return false;
    const at::Tensor& tensor = argument.toTensor();
    return (c10::GradMode::is_enabled() && tensor.requires_grad()) || tensor._fw_grad(0).defined();
  };
  const auto arguments = torch::jit::last(*stack, handle.schema().arguments().size());
  if (std::ranges::any_of(arguments, is_differentiated)) {
    handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  } else {
    handle.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
  }
}

// Describes a tensor as integers, which move with no regard to what the bits mean.
void add_bits(Call& call, const at::Tensor& tensor, bool is_written) {
  const auto element = static_cast<std::int64_t>(tensor.element_size());
  const DType dtype = element == 1   ? DType::UInt8
                      : element == 2 ? DType::Int16
                      : element == 4 ? DType::Int32
                                     : DType::Int64;
  const std::int64_t parts = element / size_of(dtype);
  Layout layout;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
    layout.sizes.push_back(tensor.size(dim));
    layout.strides.push_back(tensor.stride(dim) * parts);
  }
  layout.sizes.push_back(parts);
  layout.strides.push_back(1);
  call.signature.tensor(dtype, as_ref(layout.sizes), as_ref(layout.strides), span_of(tensor),
                        {is_written});
}

}  // namespace

void register_operators(const char* name_space) {
  torch::Library& library = open_library(name_space, c10::DispatchKey::PrivateUse1);
  torch::Library& autograd = open_library(name_space, c10::DispatchKey::AutogradPrivateUse1);
  for (const Overload& overload : find_overloads(name_space)) {
    if (overload.replaces_composite) {
      autograd.impl(overload.name.c_str(),
                    torch::CppFunction::makeFromBoxedFunction<&compose_if_differentiated>());
    }
    library.impl(overload.name.c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(overload)));
  }
}

void copy_on_device(const at::Tensor& to, const at::Tensor& from) {
  static const ops::Operator& copy = ops::registry().operators().at("copy");
  Call call(to.device().index());
  if (to.scalar_type() == from.scalar_type()) {
    add_bits(call, to, true);
    add_bits(call, from, false);
  } else {
    call.add_tensor(to, true);
    call.add_tensor(from, false);
  }
  call.signature.none();
  run(*find_plan(copy, Form::InPlace, call), call);
}

}  // namespace pumice::aten
