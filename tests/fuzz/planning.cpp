#include "planning.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_set>

#include "finding.h"
#include "formats/host_tensor.h"
#include "graph/fold.h"
#include "runtime/describe.h"
#include "runtime/segment.h"

namespace pumice::fuzz {
namespace {

using runtime::Input;
using runtime::Outcome;

constexpr int kMostSegments = 6;

gpu::Capabilities with_subgroups(int size) {
  return {.int64 = true,
          .int64_atomics = true,
          .float64 = true,
          .float16 = true,
          .storage8 = true,
          .storage16 = true,
          .float_controls = true,
          .subgroups = true,
          .subgroup_size = size,
          .max_threads = 1024,
          .shared_bytes = 49152,
          .push_words = 64};
}

std::int64_t size_for(const formats::SizeRule& rule, bool varies, Chance& chance) {
  return rule.is_fixed || (rule.example && !varies) ? *rule.example : chance.integer();
}

// One call, on buffers that are only sizes.
class Call {
 public:
  Call(const gpu::Capabilities& capabilities, Chance& chance)
      : capabilities_(capabilities), chance_(chance) {}

  void add_inputs(const formats::Interface& interface) {
    const bool varies = chance_.one_in(8);
    std::deque<Shape> shapes;
    std::vector<formats::Given> given;
    for (const formats::Port& port : interface.inputs) {
      Shape& sizes = shapes.emplace_back();
      for (const formats::SizeRule& rule : port.sizes) {
        sizes.push_back(size_for(rule, varies, chance_));
      }
      formats::check_sizes(sizes);
      const std::int64_t number = port.number ? size_for(*port.number, varies, chance_) : 0;
      given.push_back({port.dtype, sizes, number});
      const gpu::Span data = allocate(numel(sizes) * size_of(port.dtype));
      inputs_.push_back(port.number ? Input(Scalar(number))
                                    : view(data, port.dtype, Layout::dense(sizes, port.order)));
    }
    interface.check_inputs(given);
  }

  void add_weights(const formats::ModelFile& file, const formats::Method& method) {
    std::map<std::string_view, gpu::Span> storages;
    for (const auto& [dtype, layout, name] : method.weights) {
      if (!storages.contains(name)) {
        const formats::Storage& storage = file.storages.at(name);
        std::uint64_t end = 0;
        const auto take = [&](std::uint64_t at, formats::Bytes piece) { end = at + piece.size(); };
        if (storage.read) storage.read(take);
        expect(end <= storage.size, "{} bytes are read for a storage of {}", end, storage.size);
        storages[name] = allocate(storage.size);
      }
      inputs_.push_back(view(storages[name], dtype, layout));
    }
  }

  std::vector<graph::Blueprint> plan(const runtime::Script& script) && {
    runtime::Segment::Start start;
    runtime::InputValues values;
    for (const Input& input : inputs_) {
      start.refs.push_back({static_cast<int>(values.size())});
      values.push_back(&input);
    }
    for (int segment = 0; segment < kMostSegments; ++segment) {
      runtime::Signature signature;
      describe(script, start.refs, values, true, signature);
      graph::Graph graph(script.default_float, script.passes);
      const runtime::Lowered lowered = lower_segment(graph, script, start, signature);
      fold(graph);
      const graph::Blueprint& plan = blueprints_.emplace_back(draw_up(graph, capabilities_));
      for (std::size_t i = 0; i < signature.buffers.size(); ++i) {
        expect(plan.buffer_bytes[i] <= signature.buffers[i].size, "input {} has {} bytes, not {}",
               i, signature.buffers[i].size, plan.buffer_bytes[i]);
      }
      values = carry(lowered.outputs, values, graph);
      if (!lowered.next) break;
      start = *lowered.next;
      start.answer = answer(script.statements[start.position], *values.back());
    }
    return std::move(blueprints_);
  }

 private:
  gpu::Span allocate(std::uint64_t bytes) { return {&buffers_.emplace_back(0, bytes), 0, bytes}; }

  static Input view(const gpu::Span& base, DType dtype, const Layout& layout) {
    runtime::Tensor tensor = runtime::tensor_in(base, dtype, layout);
    const auto& [buffer, offset, size] = tensor.data;
    expect(size == 0 || (layout.begin() == layout.offset && offset <= buffer->size &&
                         size <= buffer->size - offset),
           "sizes {} and strides {} lie outside their buffer", layout.sizes, layout.strides);
    return tensor;
  }

  void fold(graph::Graph& graph) {
    const std::vector<const graph::Node*> nodes = worth_folding(graph);
    for (const graph::Node* node : nodes) {
      graph::Graph constant;
      constant.output(transplant(*node, constant));
      blueprints_.push_back(draw_up(constant, capabilities_));
    }
    for (const graph::Node* node : nodes) graph.turn_into_input(*node);
  }

  // A segment's outputs, as inputs of the next.
  runtime::InputValues carry(const std::vector<Outcome::Output>& outputs,
                             const runtime::InputValues& earlier, const graph::Graph& graph) {
    std::vector<gpu::Span> fresh;
    for (const graph::Node* node : graph.outputs()) {
      fresh.push_back(allocate(node->layout.numel() * size_of(node->dtype)));
    }
    runtime::InputValues values;
    for (const Outcome::Output& output : outputs) {
      if (const auto* result = std::get_if<Outcome::View>(&output)) {
        const gpu::Span base = result->of_input
                                   ? std::get<runtime::Tensor>(*earlier[result->index]).data
                                   : fresh[result->index];
        values.push_back(&inputs_.emplace_back(view(base, result->dtype, result->layout)));
      } else {
        const auto* number = std::get_if<Scalar>(&output);
        values.push_back(number != nullptr ? &inputs_.emplace_back(*number) : nullptr);
      }
    }
    return values;
  }

  // `item` may give any number. Other ops read back a count that they worked out themselves.
  Scalar answer(const runtime::Statement& statement, const Input& question) {
    const DType dtype = std::get<runtime::Tensor>(question).dtype;
    const std::int64_t number =
        statement.host != nullptr ? chance_.integer() : static_cast<std::int64_t>(chance_.below(2));
    if (dtype == DType::Bool) return number != 0;
    return is_floating(dtype) ? Scalar(static_cast<double>(number)) : Scalar(number);
  }

  const gpu::Capabilities& capabilities_;
  Chance& chance_;
  std::deque<gpu::Buffer> buffers_;
  std::deque<Input> inputs_;
  std::vector<graph::Blueprint> blueprints_;
};

void check_launch(const kernels::Launch& launch, const std::vector<std::uint64_t>& buffer_bytes) {
  const auto check_range = [&](const kernels::Launch::Range& range) {
    const std::uint64_t bytes = buffer_bytes.at(range.buffer);
    expect(range.offset <= bytes && range.size <= bytes - range.offset,
           "{} reaches {} bytes at {}, in a buffer of {}", launch.shader, range.size, range.offset,
           bytes);
  };
  std::ranges::for_each(launch.reads, check_range);
  std::ranges::for_each(launch.writes, check_range);
  for (const kernels::Launch::Address& address : launch.addresses) {
    if (address.buffer != kernels::kFaultBuffer) check_range({address.buffer, address.offset, 1});
  }
  static std::unordered_set<std::uint64_t> written;
  if (!written.insert(launch.key).second) return;
  expect(!launch.source().text.contains(kPlanted), "{} holds the file's text", launch.shader);
}

}  // namespace

const std::vector<gpu::Capabilities>& made_up_gpus() {
  static const std::vector<gpu::Capabilities> kGpus = [] {
    gpu::Capabilities phone = with_subgroups(16);
    phone.image_bytes = 1 << 28;
    gpu::Capabilities desktop = with_subgroups(32);
    desktop.cooperative_matrices = {{16, 16, 16, DType::Float16}, {16, 16, 16, DType::BFloat16}};
    desktop.quad_matrices = true;
    desktop.cores = 132;
    return std::vector<gpu::Capabilities>{{}, phone, desktop};
  }();
  return kGpus;
}

std::vector<graph::Blueprint> plan_call(const formats::ModelFile& file,
                                        const formats::Method& method,
                                        const runtime::Script& script,
                                        const gpu::Capabilities& capabilities, Chance& chance) {
  Call call(capabilities, chance);
  call.add_inputs(method.interface);
  call.add_weights(file, method);
  return std::move(call).plan(script);
}

void check_blueprint(const graph::Blueprint& blueprint) {
  const auto& [launches, buffer_bytes, first_temporary, arena, images] = blueprint;
  std::map<kernels::BufferId, std::pair<int, int>> lifetimes;  // of the temporaries, in waves
  for (const kernels::Launch& launch : launches) {
    check_launch(launch, buffer_bytes);
    for (const kernels::Launch::Address& address : launch.addresses) {
      if (address.buffer < first_temporary) continue;
      lifetimes.try_emplace(address.buffer, launch.wave, 0).first->second.second = launch.wave;
    }
  }
  const auto end_of = [&](kernels::BufferId id) { return arena.offsets[id] + buffer_bytes[id]; };
  for (const auto& [id, life] : lifetimes) {
    expect(end_of(id) <= arena.bytes, "buffer {} passes the end of the arena", id);
    for (const auto& [other, other_life] : lifetimes) {
      if (other == id) break;
      expect(life.second < other_life.first || other_life.second < life.first ||
                 end_of(id) <= arena.offsets[other] || end_of(other) <= arena.offsets[id],
             "buffers {} and {} overlap in the arena", id, other);
    }
  }
}

}  // namespace pumice::fuzz
