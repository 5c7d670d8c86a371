#include "runtime/eager.h"

#include <algorithm>

#include "graph/keep.h"
#include "graph/random.h"
#include "runtime/forms.h"
#include "runtime/plan_cache.h"
#include "runtime/read_back.h"

namespace pumice::runtime {
namespace {

using graph::Value;

// Enough for the shapes of a training step, or for many steps of decoding.
constexpr std::size_t kCachedPlans = 16384;

// What decides a plan, beside the arguments.
struct Setting {
  gpu::Device& device;
  const ops::Operator& op;
  Form form;
  DType default_float;
  graph::Dispatching dispatching;
  std::optional<Scalar> answer{};
  std::span<const EagerPlan::Kept> kept{};
};

// A plan, and what the plan before it computed for it.
struct Answered {
  std::shared_ptr<const EagerPlan> eager;
  std::vector<gpu::BufferPtr> buffers;
};

void lower(const Setting& setting, const Signature& signature, graph::Graph& graph,
           EagerPlan& eager) {
  const auto& [device, op, form, default_float, dispatching, answer, kept] = setting;
  graph.answer = answer;
  std::vector<ops::Argument> all = signature.arguments(graph);
  const std::span arguments = std::span(all).first(op.schema.parameters.size());
  graph::Values targets;
  for (const ops::Argument& target :
       form == Form::InPlace ? arguments.first(1) : std::span(all).subspan(arguments.size())) {
    targets.push_back(ops::unpack<Value>(target));
  }
  if (!targets.empty()) adopt_dtype(op, arguments, targets[0].dtype());

  bool fits = true;
  for (const Value& result : op.lowering(graph, arguments)) {
    const std::size_t index = eager.outputs.size();
    auto& output = eager.outputs.emplace_back();
    if (result.node == nullptr) continue;
    if (form == Form::Functional) {
      output = {result.dtype(), graph.output(result)};
      continue;
    }
    const Value& target = targets[index];
    if (form == Form::Out && result.sizes() != target.sizes()) {
      check_result_dtype(op, result.dtype(), target.dtype());
      output = {target.dtype(), graph.output(result)};
      fits = false;
    } else {
      output = {target.dtype(), target.layout};
      write_result(op, target, result);
    }
  }
  for (const EagerPlan::Kept& array : kept) graph.turn_into_input(graph.nodes()[array.node]);
  eager.draws = count_draws(graph);
  if (fits) eager.plan.emplace(device, graph, dispatching);
}

void plan_question(gpu::Device& device, const Value& question, const graph::Values& kept,
                   EagerPlan& eager) {
  graph::Graph& graph = question.graph();
  const Value number = to_read_back(question);
  graph.output(number);
  eager.question = number.dtype();
  for (const Value& value : kept) {
    const graph::Node& node = *value.node;
    if (!is_computed(node) || node.layout.numel() == 0) continue;
    graph.output(value.with(node.layout));
    const std::uint64_t bytes = node.layout.numel() * size_of(node.dtype);
    eager.kept.push_back({node.id, bytes});
  }
  eager.plan.emplace(device, graph);
}

std::shared_ptr<const EagerPlan> make_plan(const Setting& setting, const Signature& signature) {
  const auto eager = std::make_shared<EagerPlan>();
  graph::Graph graph(setting.default_float);
  try {
    lower(setting, signature, graph, *eager);
  } catch (const graph::ReadBackAndKeep& question) {
    plan_question(setting.device, question.value, question.kept, *eager);
  } catch (const graph::ReadBack& question) {
    plan_question(setting.device, question.value, {}, *eager);
  }
  return eager;
}

std::shared_ptr<const EagerPlan> find_plan(const Setting& setting, Signature& signature) {
  // Never destroyed, since other threads may still run operators at exit.
  static auto& cache = *new PlanCache<const EagerPlan>(kCachedPlans);

  Signature::Words& key = signature.words;
  const std::size_t argument_words = key.size();
  key.push_back(reinterpret_cast<std::intptr_t>(&setting.op));
  key.push_back(setting.device.index() << 16 | static_cast<int>(setting.dispatching) << 12 |
                static_cast<int>(setting.form) << 8 | static_cast<int>(setting.default_float));
  if (setting.answer) signature.constant(*setting.answer);
  std::shared_ptr<const EagerPlan> eager = cache.find_or_make(key, [&] {
    try {
      Signature arguments = signature;
      arguments.words.resize(argument_words);
      return make_plan(setting, arguments);
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", setting.op.schema.name, error.what());
    }
  });
  key.resize(argument_words);
  return eager;
}

}  // namespace

std::shared_ptr<const EagerPlan> eager_plan(gpu::Device& device, const ops::Operator& op, Form form,
                                            DType default_float, Signature& signature,
                                            graph::Dispatching dispatching) {
  signature.finish();
  Setting setting{device, op, form, default_float, dispatching};
  std::shared_ptr<const EagerPlan> eager = find_plan(setting, signature);
  if (!eager->question) return eager;

  const gpu::BufferPtr number = device.allocate(sizeof(std::int64_t));
  auto buffers = signature.buffers;
  buffers.push_back({number.get(), 0, sizeof(std::int64_t)});
  const auto answered = std::make_shared<Answered>();
  for (const EagerPlan::Kept& array : eager->kept) {
    const gpu::BufferPtr& buffer = answered->buffers.emplace_back(device.allocate(array.bytes));
    buffers.push_back({buffer.get(), 0, array.bytes});
    signature.buffers.push_back(buffers.back());
  }
  eager->plan->run({buffers.data(), buffers.size()},
                   {signature.parameters.data(), signature.parameters.size()});
  setting.answer = read_back(device, *number, *eager->question);
  setting.kept = eager->kept;
  answered->eager = find_plan(setting, signature);
  return {answered, answered->eager.get()};
}

}  // namespace pumice::runtime
