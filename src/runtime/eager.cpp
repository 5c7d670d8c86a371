#include "runtime/eager.h"

#include <algorithm>

#include "runtime/plan_cache.h"

namespace pumice::runtime {
namespace {

using graph::Value;

// Enough for the shapes of a training step, or for many steps of decoding.
constexpr std::size_t kCachedPlans = 16384;

// With no `dtype` given, an operator computes in that of the tensor it writes.
void adopt_dtype(const ops::Operator& op, std::span<ops::Argument> arguments, DType target) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (op.schema.parameters[i].name == "dtype" && arguments[i].is_none()) {
      arguments[i].held = Scalar(static_cast<int>(target));
    }
  }
}

void check_dtype(const ops::Operator& op, DType result, DType target) {
  check(op.casts_output ? can_cast(result, target) : result == target,
        "result type {} can't be cast to the desired output type {}", result, target);
}

std::shared_ptr<const EagerPlan> make_plan(gpu::Device& device, const ops::Operator& op, Form form,
                                           DType default_float, const Signature& signature) {
  graph::Graph graph(default_float);
  std::vector<ops::Argument> all = signature.arguments(graph);
  const std::span arguments = std::span(all).first(op.schema.parameters.size());
  graph::Values targets;
  for (const ops::Argument& target :
       form == Form::InPlace ? arguments.first(1) : std::span(all).subspan(arguments.size())) {
    targets.push_back(ops::unpack<Value>(target));
  }
  if (!targets.empty()) adopt_dtype(op, arguments, targets[0].dtype());

  const auto eager = std::make_shared<EagerPlan>();
  bool fits = true;
  for (const Value& result : op.lowering(graph, arguments)) {
    const std::size_t index = eager->outputs.size();
    auto& output = eager->outputs.emplace_back();
    if (result.node == nullptr) continue;
    if (form == Form::Functional) {
      output = {result.dtype(), graph.output(result)};
      continue;
    }
    const Value& target = targets[index];
    check_dtype(op, result.dtype(), target.dtype());
    if (result.sizes() == target.sizes()) {
      output = {target.dtype(), target.layout};
      graph.write(target, result);
      continue;
    }
    check(form == Form::Out, "output with shape {} doesn't match the broadcast shape {}",
          target.sizes(), result.sizes());
    output = {target.dtype(), graph.output(result)};
    fits = false;
  }
  if (fits) eager->plan.emplace(device, graph);
  return eager;
}

}  // namespace

std::shared_ptr<const EagerPlan> eager_plan(gpu::Device& device, const ops::Operator& op, Form form,
                                            DType default_float, Signature& signature) {
  // Never destroyed, since other threads may still run operators at exit.
  static auto& cache = *new PlanCache<EagerPlan>(kCachedPlans);

  signature.finish();
  Signature::Words& key = signature.words;
  const std::size_t argument_words = key.size();
  key.push_back(reinterpret_cast<std::intptr_t>(&op));
  key.push_back(device.index() << 16 | static_cast<int>(form) << 8 |
                static_cast<int>(default_float));
  return cache.find_or_make(key, [&] {
    try {
      Signature arguments = signature;
      arguments.words.resize(argument_words);
      return make_plan(device, op, form, default_float, arguments);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", op.schema.name, error.what());
    }
  });
}

}  // namespace pumice::runtime
