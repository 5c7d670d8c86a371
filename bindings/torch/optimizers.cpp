// The fused optimizers and GradScaler's operators, as merged calls of ops/optimizers.h.
#include "ops/optimizers.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <cmath>

#include "errors.h"
#include "fallback.h"
#include "foreach.h"
#include "library.h"
#include "merged_calls.h"

namespace pumice::aten {
namespace {

using c10::IValue;

// An operator's arguments, by name.
class Arguments {
 public:
  Arguments(const c10::FunctionSchema& schema, c10::ArrayRef<IValue> values)
      : schema_(schema), values_(values) {}

  const IValue& operator[](std::string_view name) const {
    return values_[schema_.argumentIndexWithName(name).value()];
  }
  const std::string& op() const { return schema_.name(); }

  // A tensor on the host may have a dim.
  IValue rate() const {
    const IValue& given = (*this)["lr"];
    return given.isTensor() && given.toTensor().is_cpu() ? given.toTensor().item() : given;
  }

  // None for 0, which saves the arithmetic.
  IValue unless_zero(std::string_view name) const {
    return (*this)[name].toDouble() != 0 ? (*this)[name] : IValue();
  }

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<IValue> values_;
};

// Calls a step once, or once for each tensor in the lists among its arguments.
void run_step(std::string_view name, const std::vector<IValue>& arguments) {
  const ops::Operator& step = ops::optimizer_steps().operators().find(name)->second;
  const std::size_t count = arguments[0].isList() ? arguments[0].toListRef().size() : 1;
  std::vector<Role> roles;
  for (const ops::Schema::Parameter& parameter : step.schema.parameters) {
    const IValue& argument = arguments[roles.size()];
    if (argument.isList()) {
      check(argument.toListRef().size() == count, "{}: there are {} tensors, and {} of {}", name,
            count, argument.toListRef().size(), parameter.name);
    }
    const Role read = step.takes_value[roles.size()] ? Role::Value : Role::Plain;
    roles.push_back(parameter.type.contains('!') ? Role::Written : read);
  }
  MergedCalls calls;
  for (std::size_t i = 0; i < count; ++i) {
    Call call;
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      call.add(arguments[k].isList() ? arguments[k].toListRef()[i] : arguments[k], roles[k]);
    }
    calls.add(step, runtime::Form::Functional, call);
  }
  calls.run();
}

void adam(const Arguments& given) {
  const double beta1 = given["beta1"].toDouble();
  const double beta2 = given["beta2"].toDouble();
  run_step("adam",
           {given["self"], given["grads"], given["exp_avgs"], given["exp_avg_sqs"],
            given["amsgrad"].toBool() ? given["max_exp_avg_sqs"] : IValue(), given["state_steps"],
            given.rate(), 1 - beta1, std::log(beta1), 1 - beta2, std::log(beta2),
            given.unless_zero("weight_decay"), given["eps"], given.op() == "aten::_fused_adamw_",
            given["maximize"], given["grad_scale"], given["found_inf"]});
  bump_versions(given["self"]);
}

void sgd(const Arguments& given) {
  const IValue& buffers = given["momentum_buffer_list"];
  run_step("sgd", {given["self"], given["grads"], buffers.toListRef().empty() ? IValue() : buffers,
                   given.unless_zero("weight_decay"), given["momentum"], given.rate(),
                   1 - given["dampening"].toDouble(), given["nesterov"], given["maximize"],
                   given["is_first_step"], given["grad_scale"], given["found_inf"]});
  bump_versions(given["self"]);
}

// Each tensor gets a flag of its own, so that no two of them write one place.
void unscale(const Arguments& given) {
  const at::Tensor& found_inf = given["found_inf"].toTensor();
  const at::Tensor flags = found_inf.new_empty({std::ssize(given["self"].toListRef())}, c10::kBool);
  run_step("unscale", {given["self"], given["inv_scale"], flags.unbind()});
  found_inf.masked_fill_(flags.any(), 1);
}

void update_scale(const Arguments& given) {
  run_step("update_scale",
           {given["self"], given["growth_tracker"], given["found_inf"],
            given["scale_growth_factor"], given["scale_backoff_factor"], given["growth_interval"]});
}

template <void (*Function)(const Arguments&)>
void boxed(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = handle.schema();
  try {
    Function({schema, torch::jit::last(*stack, schema.arguments().size())});
    // What returns anything returns its first argument.
    torch::jit::drop(*stack, schema.arguments().size() - schema.returns().size());
  } catch (const Error& error) {
    if (error.fault() != Fault::Unsupported) rethrow(error);
    run_on_cpu(handle, stack, error.what());
  }
}

}  // namespace

void register_optimizers(torch::Library& library) {
  using torch::CppFunction;
  for (const char* name :
       {"_fused_adam_", "_fused_adam_.tensor_lr", "_fused_adamw_", "_fused_adamw_.tensor_lr"}) {
    library.impl(name, CppFunction::makeFromBoxedFunction<&boxed<adam>>());
  }
  for (const char* name : {"_fused_sgd_", "_fused_sgd_.tensor_lr"}) {
    library.impl(name, CppFunction::makeFromBoxedFunction<&boxed<sgd>>());
  }
  library.impl("_amp_foreach_non_finite_check_and_unscale_",
               CppFunction::makeFromBoxedFunction<&boxed<unscale>>());
  library.impl("_amp_update_scale_", CppFunction::makeFromBoxedFunction<&boxed<update_scale>>());
}

}  // namespace pumice::aten
