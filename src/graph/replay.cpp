#include "graph/replay.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "gpu/image_address.h"

namespace pumice::graph {

// Replays never overlap on the GPU, so one arena serves them all. It lasts as long as any of them.
struct Replay::SharedArena {
  std::mutex mutex;  // held while a replay is queued
  gpu::BufferPtr buffer;
};

std::shared_ptr<Replay::SharedArena> Replay::arena_of(const gpu::Device& device) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<SharedArena>> arenas;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<SharedArena> arena = arenas[device.index()].lock();
  if (!arena) arenas[device.index()] = arena = std::make_shared<SharedArena>();
  return arena;
}

Replay::Replay(gpu::Device& device, const Graph& graph)
    : plan_(device, graph), arena_(arena_of(device)) {
  for (const Node* input : graph.inputs()) is_steady_.push_back(input->as<Input>()->is_steady);
  is_steady_.resize(is_steady_.size() + graph.outputs().size(), false);
  for (std::size_t i = 0; const kernels::Launch& launch : plan_.launches()) {
    if (launch.is_per_call) {
      per_call_.push_back(i);
      table_.resize(table_.size() + launch.words.size());
    }
    for (const kernels::Launch::Range& range : launch.writes) {
      if (range.buffer < std::ssize(is_steady_)) written_.push_back(range.buffer);
    }
    ++i;
  }
}

Replay::Location Replay::location_of(const gpu::Span& span) const {
  if (span.size == 0) return {};
  return {span.address(), plan_.images().empty() ? 0 : gpu::image_address(plan_.device(), span, 4)};
}

bool Replay::has_moved(std::span<const gpu::Span> buffers) const {
  for (std::size_t i = 0; recording_ && i < is_steady_.size(); ++i) {
    if (is_steady_[i] && recorded_[i] != location_of(buffers[i])) return true;
  }
  return false;
}

std::shared_ptr<gpu::Recording> Replay::record(const Bindings& bindings, bool timed) {
  // Barriers must hold wherever later calls put their buffers, so those get made-up addresses.
  std::vector<gpu::Buffer> stand_ins(bindings.buffers.size());
  std::vector<gpu::Span> buffers(bindings.buffers.begin(), bindings.buffers.end());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    stand_ins[i].address = std::uint64_t{1} << 63 | i << 40;
    if (!is_steady_[i]) buffers[i] = {&stand_ins[i], 0, buffers[i].size};
  }
  const std::vector<kernels::Launch>& launches = plan_.launches();
  auto recording =
      std::make_shared<gpu::Recording>(plan_.device(), table_.size(), launches.size(), timed);
  for (std::size_t i = 0, table_word = 0; i < launches.size(); ++i) {
    const Plan::BoundLaunch bound(plan_, i, {buffers, bindings.parameters, bindings.arena});
    if (launches[i].is_per_call) {
      recording->add(bound.dispatch, std::exchange(table_word, table_word + bound.words.size()));
    } else {
      recording->add(bound.dispatch);
    }
  }
  recording->finish();
  return recording;
}

void Replay::run(std::span<const gpu::Span> buffers, std::span<const Scalar> parameters,
                 std::vector<double>* end_times) {
  plan_.check_parameters(parameters);
  if (plan_.launches().empty()) return;
  const std::scoped_lock lock(arena_->mutex);
  if (!arena_->buffer || arena_->buffer->size < plan_.arena().bytes) {
    arena_->buffer.reset();  // first, so that the two are never held at once
    arena_->buffer = plan_.device().allocate(std::max<std::uint64_t>(plan_.arena().bytes, 1));
  }
  const Bindings bindings{buffers, parameters, arena_->buffer.get()};
  const Location arena = location_of({bindings.arena, 0, bindings.arena->size});
  if (!recording_ || has_moved(buffers) || recorded_.back() != arena) {
    recording_ = record(bindings, false);
    recorded_.clear();
    for (const gpu::Span& buffer : buffers) recorded_.push_back(location_of(buffer));
    recorded_.push_back(arena);
  }

  for (std::uint32_t* words = table_.data(); const std::size_t i : per_call_) {
    plan_.fill_words(i, bindings, words);
    words += plan_.launches()[i].words.size();
  }
  SmallVector<gpu::Span> writes;
  for (const int buffer : written_) writes.push_back(buffers[buffer]);
  const auto recording = end_times != nullptr ? record(bindings, true) : recording_;
  gpu::Stream& stream = plan_.device().stream();
  stream.replay(recording, table_, {writes.data(), writes.size()});
  if (end_times == nullptr) return;
  stream.synchronize();
  *end_times = recording->end_times();
}

}  // namespace pumice::graph
