#include "runtime/executable.h"

#include <algorithm>
#include <mutex>

#include "runtime/plan_cache.h"
#include "runtime/read_back.h"
#include "runtime/segment.h"

namespace pumice::runtime {
namespace {

constexpr std::size_t kCachedPlans = 64;
// A program that goes on to further signatures would otherwise compile shaders for each.
constexpr int kBakedPlans = 2;
// Weights that change on this many calls in a row are taken for ordinary inputs from then on.
constexpr int kMostChangesInARow = 4;

// One of the values that pass from a segment to the next, and where its memory came from.
struct Carried {
  std::optional<Input> value;
  Outcome::View origin{};  // for a tensor, as the caller would see it
};

Tensor view_of(const gpu::Span& base, const Outcome::View& view) {
  const std::uint64_t element = size_of(view.dtype);
  const Layout& layout = view.layout;
  return {view.dtype,
          layout.sizes,
          layout.strides,
          {base.buffer, base.offset + layout.offset * element,
           (layout.end() - layout.offset) * element}};
}

}  // namespace

struct Executable::Parts {
  gpu::Device& device;
  Script script;

  std::mutex mutex{};  // one thread at a time plans or queues
  graph::ConstantPool pool{device};
  PlanCache<Segment> cache{kCachedPlans};
  int first_segments = 0;
  int changes_in_a_row = 0;
  bool trusts_weights = true;

  void describe(const Input& input, Ref ref, Signature& signature) const {
    if (const auto* tensor = std::get_if<Tensor>(&input)) {
      const bool is_weight = ref.id < std::ssize(script.inputs) && script.inputs[ref.id].is_weight;
      signature.tensor(tensor->dtype, {tensor->sizes.data(), tensor->sizes.size()},
                       {tensor->strides.data(), tensor->strides.size()}, tensor->data,
                       {script.may_be_written[ref.id], is_weight && trusts_weights}, ref.id);
    } else if (const auto* scalar = std::get_if<HostScalar>(&input)) {
      signature.parameter(scalar->value, scalar->dtype, false);
    } else {
      signature.constant(std::get<Scalar>(input));
    }
  }

  Outcome run_segment(const Segment::Start& start, Signature& signature,
                      std::optional<Segment::Start>& next, Report* report, bool timed) {
    signature.finish();
    // These follow the arguments, where decoding them does no harm.
    signature.constant(start.position);
    if (start.answer) signature.constant(*start.answer);
    const std::shared_ptr<Segment> segment = cache.find_or_make(signature.words, [&] {
      graph::Passes passes = script.passes;
      passes.baking &= start.position == 0 && !start.answer && first_segments++ < kBakedPlans;
      return std::make_shared<Segment>(device, script, passes, pool, start, signature);
    });
    Outcome outcome = segment->run(signature, report, timed);
    changes_in_a_row = segment->met_new_weights() ? changes_in_a_row + 1 : 0;
    trusts_weights &= changes_in_a_row < kMostChangesInARow;
    next = segment->next();
    return outcome;
  }

  Outcome run(std::span<const Input> inputs, Report* report, bool timed) {
    check(inputs.size() == script.inputs.size(), Fault::Type, "the program takes {} inputs, got {}",
          script.inputs.size(), inputs.size());
    const std::scoped_lock lock(mutex);
    Signature signature;
    for (const Ref ref : beginning.refs) describe(inputs[ref.id], ref, signature);
    std::optional<Segment::Start> next;
    Outcome outcome = run_segment(beginning, signature, next, report, timed);
    while (next) continue_run(inputs, outcome, next, report, timed);
    return outcome;
  }

  // Runs the next segment on the last one's outputs, and restates its views in the caller's terms.
  void continue_run(std::span<const Input> inputs, Outcome& outcome,
                    std::optional<Segment::Start>& next, Report* report, bool timed) {
    Segment::Start start = std::move(*next);
    const auto& question = std::get<Outcome::View>(outcome.outputs.back());
    start.answer = read_back(device, *outcome.buffers[question.index], question.dtype);

    Signature signature;
    for (std::size_t i = 0; const Ref ref : start.refs) {
      const Outcome::Output& value = outcome.outputs[i++];
      if (const auto* view = std::get_if<Outcome::View>(&value)) {
        describe(carried(inputs, outcome, *view), ref, signature);
      } else if (const auto* number = std::get_if<Scalar>(&value)) {
        signature.constant(*number);
      } else {
        signature.none();
      }
    }
    Outcome later = run_segment(start, signature, next, report, timed);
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

bool Executable::writes(int input) const { return parts_->script.may_be_written[input]; }

Report Executable::report(std::span<const Input> inputs, bool timed) {
  Report report;
  report.outputs = parts_->run(inputs, &report, timed).outputs;
  return report;
}

}  // namespace pumice::runtime
