#include "graph/plan.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <thread>
#include <unordered_set>
#include <utility>

#include "base/stats.h"
#include "gpu/compiler.h"
#include "gpu/image_address.h"
#include "gpu/quirks.h"
#include "gpu/shared_pipelines.h"
#include "graph/blueprint.h"
#include "graph/loop_guard.h"
#include "graph/matrix_speed.h"
#include "graph/tuning.h"

namespace pumice::graph {
namespace {

using kernels::Launch;

// Makes a launch's shader look its words up in a table.
void prepare_for_merging(Launch& launch) {
  launch.key = (Hasher() << launch.key << "merged").digest();
  launch.source = [alone = std::move(launch.source)] {
    gpu::ShaderSource source = alone();
    gpu::add_macro(source, "WORDS_IN_TABLE");
    return source;
  };
}

}  // namespace

void compile_missing(gpu::Device& device, const std::vector<Launch>& launches) {
  std::vector<const Launch*> missing;
  std::unordered_set<std::uint64_t> seen;
  for (const Launch& launch : launches) {
    if (seen.insert(launch.key).second && !device.has_pipeline(launch.key))
      missing.push_back(&launch);
  }
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < missing.size(); i = next++) {
      gpu::share_pipeline(device, missing[i]->key, missing[i]->source, missing[i]->work);
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < missing.size() && i < std::thread::hardware_concurrency(); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

Plan::Plan(gpu::Device& device, const Graph& graph, Dispatching dispatching)
    : device_(device), range_checks_(graph.range_checks()) {
  const std::unique_ptr<kernels::Tuner> tuner = make_tuner(device, graph.passes().tuning);
  const bool is_guarded = gpu::quirks_of(device).may_cut_loops;
  gpu::Capabilities capabilities = capabilities_for(device, graph);
  if (is_guarded) capabilities.push_words -= kLoopGuardWords;
  Blueprint blueprint = draw_up(graph, capabilities, tuner.get());
  launches_ = std::move(blueprint.launches);
  arena_ = std::move(blueprint.arena);
  images_ = std::move(blueprint.images);
  if (is_guarded) std::ranges::for_each(launches_, guard_loops);
  if (dispatching == Dispatching::Merged) std::ranges::for_each(launches_, prepare_for_merging);
  find_pipelines();
  ++stats().plans;
}

Plan::Plan(gpu::Device& device, kernels::Launches launches)
    : device_(device), arena_(place_buffers(launches, 0, false)) {
  launches_ = std::move(launches.list);
  find_pipelines();
}

void Plan::find_pipelines() {
  if (launches_.size() > 1) compile_missing(device_, launches_);
  for (Launch& launch : launches_) {
    pipelines_.push_back(gpu::share_pipeline(device_, launch.key,
                                             std::exchange(launch.source, nullptr), launch.work));
  }
  gpu::trim_pipelines(device_);
}

void Plan::run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters) const {
  check_parameters(parameters);
  // Freed memory is reused in stream order, so the arena need not outlive this call.
  const gpu::BufferPtr arena = arena_.bytes > 0 ? device_.allocate(arena_.bytes) : nullptr;
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    device_.stream().launch(BoundLaunch(*this, i, {buffers, parameters, arena.get()}).dispatch);
  }
}

void Plan::check_parameters(std::span<const Scalar> parameters) const {
  for (const auto& [parameter, dtype] : range_checks_) parameters[parameter].check_fits(dtype);
}

gpu::Span Plan::locate(const Bindings& bindings, const Launch::Range& range) const {
  if (range.buffer >= std::ssize(bindings.buffers)) {
    return {bindings.arena, arena_.offsets[range.buffer] + range.offset, range.size};
  }
  const gpu::Span& given = bindings.buffers[range.buffer];
  return {given.buffer, given.offset + range.offset, range.size};
}

std::uint64_t Plan::resolve(const Bindings& bindings, const Launch::Address& address) const {
  if (address.buffer == kernels::kFaultBuffer) return device_.stream().fault_address();
  const gpu::Span span = locate(bindings, {address.buffer, address.offset, 0});
  return address.texel_element == 0 ? span.address()
                                    : gpu::image_address(device_, span, address.texel_element);
}

void Plan::fill_words(std::size_t i, const Bindings& bindings, std::uint32_t* words) const {
  const Launch& launch = launches_[i];
  std::ranges::copy(launch.words, words);
  for (const Launch::Address& address : launch.addresses) {
    const std::uint64_t bits = resolve(bindings, address);
    std::memcpy(&words[address.word], &bits, sizeof bits);
  }
  for (const auto& [word, id, dtype] : launch.parameters) {
    // A negative id counts from the end, where the keys of random numbers are.
    const std::size_t index = id < 0 ? bindings.parameters.size() + id : id;
    const std::uint64_t bits = bindings.parameters[index].bits(dtype);
    std::memcpy(&words[word], &bits, size_of(dtype));
  }
}

Plan::BoundLaunch::BoundLaunch(const Plan& plan, std::size_t i, const Bindings& bindings)
    : words(plan.launches_[i].words.size(), boost::container::default_init) {
  const Launch& launch = plan.launches_[i];
  plan.fill_words(i, bindings, words.data());
  for (const Launch::Range& range : launch.reads) reads.push_back(plan.locate(bindings, range));
  for (const Launch::Range& range : launch.writes) writes.push_back(plan.locate(bindings, range));
  dispatch = {.pipeline = plan.pipelines_[i].get(),
              .grid = launch.grid,
              .words = {words.data(), words.size()},
              .reads = {reads.data(), reads.size()},
              .writes = {writes.data(), writes.size()},
              .work = launch.work};
}

}  // namespace pumice::graph
