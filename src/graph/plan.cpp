#include "graph/plan.h"

#include <cstring>
#include <utility>

#include "base/stats.h"
#include "graph/emit.h"
#include "graph/fusion.h"

namespace pumice::graph {

using kernels::Launch;

Plan::Plan(gpu::Device& device, const Graph& graph)
    : device_(device), range_checks_(graph.range_checks()) {
  kernels::Launches launches{device.capabilities()};
  emit(graph, fuse(graph), launches);
  arena_ = place_buffers(launches, graph.input_count() + std::ssize(graph.outputs()));
  launches_ = std::move(launches.list);
  for (Launch& launch : launches_) {
    pipelines_.push_back(&device.pipeline(launch.key, std::exchange(launch.source, nullptr)));
  }
  ++stats().plans;
}

void Plan::run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters) const {
  for (const auto& [parameter, dtype] : range_checks_) parameters[parameter].check_fits(dtype);

  // Freed memory is reused in stream order, so the arena need not outlive this call.
  const gpu::BufferPtr arena = arena_.bytes > 0 ? device_.allocate(arena_.bytes) : nullptr;
  const auto locate = [&](kernels::BufferId id, std::uint64_t offset, std::uint64_t size) {
    return id < std::ssize(buffers)
               ? gpu::Span{buffers[id].buffer, buffers[id].offset + offset, size}
               : gpu::Span{arena.get(), arena_.offsets[id] + offset, size};
  };

  gpu::Stream& stream = device_.stream();
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    const Launch& launch = launches_[i];
    auto words = launch.words;
    for (const auto& [word, buffer, offset] : launch.addresses) {
      const std::uint64_t address = buffer == kernels::kFaultBuffer
                                        ? stream.fault_address()
                                        : locate(buffer, offset, 0).address();
      std::memcpy(&words[word], &address, sizeof address);
    }
    for (const auto& [word, id, dtype] : launch.parameters) {
      const std::uint64_t bits = parameters[id].bits(dtype);
      std::memcpy(&words[word], &bits, size_of(dtype));
    }
    SmallVector<gpu::Span> reads;
    SmallVector<gpu::Span> writes;
    for (const auto& [id, offset, size] : launch.reads) reads.push_back(locate(id, offset, size));
    for (const auto& [id, offset, size] : launch.writes) writes.push_back(locate(id, offset, size));
    stream.launch({.pipeline = pipelines_[i],
                   .grid = launch.grid,
                   .words = {words.data(), words.size()},
                   .reads = {reads.data(), reads.size()},
                   .writes = {writes.data(), writes.size()},
                   .work = launch.work});
  }
}

}  // namespace pumice::graph
