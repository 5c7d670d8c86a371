#include "runtime/executable.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "gpu/budget.h"
#include "runtime/describe.h"
#include "runtime/plan_cache.h"
#include "runtime/read_back.h"
#include "runtime/segment.h"

namespace pumice::runtime {
namespace {

constexpr std::size_t kCachedSignatures = 64;
// A program that goes on to further signatures would otherwise compile shaders for each.
constexpr int kBakedPlans = 2;
// Weights that change on this many calls in a row are taken for ordinary inputs from then on.
constexpr int kMostChangesInARow = 4;

Tensor view_of(const gpu::Span& base, const Outcome::View& view) {
  return tensor_in(base, view.dtype, view.layout);
}

}  // namespace

struct Executable::Parts {
  gpu::Device& device;
  Script script;

  std::mutex mutex{};  // one thread at a time plans or queues
  graph::ConstantPool pool{device};
  PlanCache<Segment> cache{kCachedSignatures};
  int first_segments = 0;
  int changes_in_a_row = 0;
  bool trusts_weights = true;

  // Whether a copy of every weight would still leave half of the free memory.
  bool has_room_to_pack(const std::vector<Ref>& refs, const InputValues& values) const {
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < refs.size(); ++i) {
      const auto* tensor = std::get_if<Tensor>(values[i]);
      if (tensor != nullptr && is_weight(script, refs[i])) bytes += tensor->data.size;
    }
    return 2 * bytes <= gpu::free_bytes(device);
  }

  std::shared_ptr<Segment> find_segment(const Segment::Start& start, const InputValues& values,
                                        Signature& signature, bool always_bakes = false) {
    describe(script, start.refs, values, trusts_weights, signature);
    // These follow the arguments, where decoding them does no harm.
    signature.constant(start.position);
    if (start.answer) signature.constant(*start.answer);
    return cache.find_or_make(signature.words, [&] {
      graph::Passes passes = script.passes;
      passes.baking &=
          always_bakes || (start.position == 0 && !start.answer && first_segments++ < kBakedPlans);
      passes.packing &= has_room_to_pack(start.refs, values);
      return std::make_shared<Segment>(device, script, passes, pool, start, signature);
    });
  }

  Outcome run_segment(const Segment::Start& start, const InputValues& values,
                      std::optional<Segment::Start>& next, Report* report, bool timed) {
    Signature signature;
    const std::shared_ptr<Segment> segment = find_segment(start, values, signature);
    Outcome outcome = segment->run(signature, report, timed);
    changes_in_a_row = segment->met_new_weights() ? changes_in_a_row + 1 : 0;
    trusts_weights &= changes_in_a_row < kMostChangesInARow;
    next = segment->next();
    return outcome;
  }

  InputValues values_of(std::span<const Input> inputs) const {
    check(inputs.size() == script.inputs.size(), Fault::Type, "the program takes {} inputs, got {}",
          script.inputs.size(), inputs.size());
    InputValues values;
    values.reserve(inputs.size());
    for (const Input& input : inputs) values.push_back(&input);
    return values;
  }

  Outcome run(std::span<const Input> inputs, Report* report, bool timed) {
    const InputValues values = values_of(inputs);
    const std::scoped_lock lock(mutex);
    std::optional<Segment::Start> next;
    Outcome outcome = run_segment(beginning, values, next, report, timed);
    while (next) continue_run(inputs, outcome, next, report, timed);
    return outcome;
  }

  // Runs the next segment on the last one's outputs, and restates its views in the caller's terms.
  void continue_run(std::span<const Input> inputs, Outcome& outcome,
                    std::optional<Segment::Start>& next, Report* report, bool timed) {
    Segment::Start start = std::move(*next);
    const auto& question = std::get<Outcome::View>(outcome.outputs.back());
    start.answer = read_back(device, *outcome.buffers[question.index], question.dtype);

    std::deque<Input> held;
    InputValues values;
    for (const Outcome::Output& value : std::span(outcome.outputs).first(start.refs.size())) {
      if (const auto* view = std::get_if<Outcome::View>(&value)) {
        values.push_back(&held.emplace_back(carried(inputs, outcome, *view)));
      } else {
        const auto* number = std::get_if<Scalar>(&value);
        values.push_back(number != nullptr ? &held.emplace_back(*number) : nullptr);
      }
    }
    Outcome later = run_segment(start, values, next, report, timed);
    for (Outcome::Output& output : later.outputs) {
      auto* view = std::get_if<Outcome::View>(&output);
      if (view == nullptr) continue;
      if (view->of_input) {
        const auto& base = std::get<Outcome::View>(outcome.outputs[view->index]);
        view->layout.offset += base.layout.offset;
        view->of_input = base.of_input;
        view->index = base.index;
      } else {
        view->index += static_cast<int>(outcome.buffers.size());
      }
    }
    outcome.outputs = std::move(later.outputs);
    std::ranges::move(later.buffers, std::back_inserter(outcome.buffers));
    free_unused(outcome);
  }

  static Input carried(std::span<const Input> inputs, const Outcome& outcome,
                       const Outcome::View& view) {
    if (!view.of_input) return view_of({outcome.buffers[view.index].get()}, view);
    const auto* tensor = std::get_if<Tensor>(&inputs[view.index]);
    return tensor != nullptr ? view_of(tensor->data, view) : inputs[view.index];
  }

  static void free_unused(Outcome& outcome) {
    std::vector<gpu::BufferPtr> kept(outcome.buffers.size());
    for (const Outcome::Output& output : outcome.outputs) {
      const auto* view = std::get_if<Outcome::View>(&output);
      if (view == nullptr || view->of_input || kept[view->index]) continue;
      kept[view->index] = std::move(outcome.buffers[view->index]);
    }
    outcome.buffers = std::move(kept);
  }

  Segment::Start beginning{};
};

Executable::Executable(gpu::Device& device, const Program& program)
    : parts_(new Parts{device, Script(program, graph::Passes::for_programs())}) {
  for (int id = 0; id < std::ssize(program.inputs); ++id) parts_->beginning.refs.push_back({id});
}

Executable::~Executable() = default;

Outcome Executable::run(std::span<const Input> inputs) {
  return parts_->run(inputs, nullptr, false);
}

void Executable::prepare(std::span<const Input> inputs) {
  const std::scoped_lock lock(parts_->mutex);
  Signature signature;
  parts_->find_segment(parts_->beginning, parts_->values_of(inputs), signature, true);
}

void Executable::stop_packing() {
  const std::scoped_lock lock(parts_->mutex);
  parts_->script.passes.packing = false;
}

bool Executable::writes(int input) const { return parts_->script.may_be_written[input]; }

Report Executable::report(std::span<const Input> inputs, bool timed) {
  Report report;
  report.outputs = parts_->run(inputs, &report, timed).outputs;
  return report;
}

}  // namespace pumice::runtime
