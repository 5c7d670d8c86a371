#include "gpu/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <future>
#include <thread>
#include <vector>

#include "base/hash.h"
#include "base/shader_files.h"
#include "base/shape.h"
#include "gpu/allocator.h"
#include "gpu/pipelines.h"

namespace pumice::gpu {
namespace {

// A smaller share does not repay starting a thread.
constexpr std::uint64_t kLeastShare = 2 << 20;

// Up to this size a kernel copies, since a change between kernels and copy commands stalls the GPU.
constexpr std::uint64_t kLargestKernelCopy = 64 << 10;
constexpr std::uint32_t kCopyThreads = 128;  // as in copy_words.glsl

// Up to `size` bytes of a span, from `offset` on.
Span part(const Span& span, std::uint64_t offset, std::uint64_t size) {
  return {span.buffer, span.offset + offset, std::min(size, span.size - offset)};
}

// Null unless the span's memory is mapped.
std::byte* host_address(const Span& span) {
  std::byte* const mapped = Allocator::memory_of(*span.buffer).mapped;
  return mapped != nullptr ? mapped + place_of(span).offset : nullptr;
}

// The GPU copies from uncached memory far quicker than the host reads it.
bool is_readable(const Span& span) {
  return host_address(span) != nullptr && Allocator::memory_of(*span.buffer).is_cached;
}

const Pipeline& copy_kernel(Pipelines& pipelines) {
  static constexpr std::string_view kPath = "gpu/copy_words.glsl";
  return pipelines.get((Hasher() << kPath).digest(),
                       [] { return ShaderSource{"copy_words", std::string(shader_file(kPath))}; });
}

}  // namespace

Place place_of(const Span& span) {
  const Memory& memory = Allocator::memory_of(*span.buffer);
  return {memory.handle, span.address() - memory.address};
}

std::unique_lock<std::mutex> Staging::take(Ring& ring) {
  std::unique_lock lock(ring.mutex);
  if (!ring.memory) {
    ring.memory = allocate_mapped_memory(context_, kChunks * kChunkBytes, Reader::Host);
  }
  return lock;
}

// A download that failed leaves its copies queued, and no barrier orders later ones after them.
std::unique_lock<std::mutex> Staging::take_idle(Ring& ring) {
  std::unique_lock lock = take(ring);
  const Ticket last = std::ranges::max(ring.last_use);
  if (!submitter_.has_finished(last)) submitter_.wait(last);
  return lock;
}

// Calls transfer(number, share, offset of the share) for shares that cover `whole`, in parallel.
template <class Transfer>
void Staging::share_out(const Span& whole, const Transfer& transfer) {
  static const std::uint64_t threads =
      std::clamp<std::uint64_t>(std::thread::hardware_concurrency(), 1, kRings);
  const std::uint64_t count = std::clamp<std::uint64_t>(whole.size / kLeastShare, 1, threads);
  const std::uint64_t share = round_up(ceil_div(whole.size, count), kBufferAlignment);
  const auto run = [&](std::uint64_t i) { transfer(i, part(whole, i * share, share), i * share); };
  std::vector<std::future<void>> others;
  for (std::uint64_t i = 1; i < count; ++i)
    others.push_back(std::async(std::launch::async, run, i));
  run(0);
  for (std::future<void>& other : others) other.get();
}

void Staging::copy_on_host(std::byte* to, const std::byte* from, const Span& span) {
  share_out(span, [&](std::size_t, const Span& share, std::uint64_t offset) {
    std::memcpy(to + offset, from + offset, share.size);
  });
}

void Staging::upload(const Span& to, const std::byte* from) {
  if (to.size > kChunks * kChunkBytes) submitter_.catch_up();
  // Queued work may still use the memory, even if it was just allocated. A ring spares the host the
  // wait for that work, but only if it holds the whole upload.
  std::byte* const direct = host_address(to);
  if (direct != nullptr && (to.size > kChunks * kChunkBytes || submitter_.is_idle())) {
    submitter_.wait_for_all();
    copy_on_host(direct, from, to);
    return submitter_.stamp(*to.buffer);
  }
  share_out(to, [&](std::size_t i, const Span& share, std::uint64_t offset) {
    const auto lock = take(uploads_[i]);
    upload_through(uploads_[i], share, from + offset);
  });
}

void Staging::download(std::byte* to, const Span& from) {
  if (is_readable(from)) {
    submitter_.wait_for_all();
    return copy_on_host(to, host_address(from), from);
  }
  share_out(from, [&](std::size_t i, const Span& share, std::uint64_t offset) {
    const auto lock = take_idle(downloads_[i]);
    download_through(downloads_[i], to + offset, share);
  });
}

void Staging::download(std::span<const Download> all) {
  std::vector<Download> singly;
  {
    // Those that fit lie side by side in one chunk.
    Ring& ring = downloads_[0];
    const auto lock = take_idle(ring);
    std::vector<std::pair<Download, std::uint64_t>> placed;
    std::uint64_t used = 0;
    for (const Download& one : all) {
      if (one.from.size == 0) continue;
      if (one.from.size > kChunkBytes - used || is_readable(one.from)) {
        singly.push_back(one);
      } else {
        ring.last_use[0] = copy(Direction::Down, one.from, *ring.memory, used);
        placed.emplace_back(one, used);
        used += round_up(one.from.size, kBufferAlignment);
      }
    }
    if (!placed.empty()) submitter_.wait(ring.last_use[0]);
    for (const auto& [one, offset] : placed) {
      std::memcpy(one.to, ring.memory->mapped + offset, one.from.size);
    }
  }
  for (const Download& one : singly) download(static_cast<std::byte*>(one.to), one.from);
}

void Staging::upload_through(Ring& ring, const Span& to, const std::byte* from) {
  for (std::uint64_t done = 0; done < to.size; done += kChunkBytes) {
    const Span piece = part(to, done, kChunkBytes);
    if (ring.used + piece.size > kChunkBytes) {
      const std::size_t next = (ring.chunk + 1) % kChunks;
      submitter_.wait(ring.last_use[next]);
      ring.chunk = next;
      ring.used = 0;
    }
    const std::uint64_t offset = ring.chunk * kChunkBytes + ring.used;
    std::memcpy(ring.memory->mapped + offset, from + done, piece.size);
    ring.used += round_up(piece.size, kBufferAlignment);
    ring.last_use[ring.chunk] = copy(Direction::Up, piece, *ring.memory, offset);
  }
}

void Staging::download_through(Ring& ring, std::byte* to, const Span& from) {
  const std::uint64_t pieces = ceil_div(from.size, kChunkBytes);
  std::uint64_t requested = 0;
  for (std::uint64_t i = 0; i < pieces; ++i) {
    for (; requested < std::min(pieces, i + kChunks); ++requested) {
      const Span piece = part(from, requested * kChunkBytes, kChunkBytes);
      const std::size_t chunk = requested % kChunks;
      ring.last_use[chunk] = copy(Direction::Down, piece, *ring.memory, chunk * kChunkBytes);
      submitter_.submit(ring.last_use[chunk]);
    }
    submitter_.wait(ring.last_use[i % kChunks]);
    std::memcpy(to + i * kChunkBytes, ring.memory->mapped + i % kChunks * kChunkBytes,
                part(from, i * kChunkBytes, kChunkBytes).size);
  }
}

Ticket Staging::copy(Direction direction, const Span& span, const Memory& mapped,
                     std::uint64_t offset) {
  const bool up = direction == Direction::Up;
  // The host's side needs no barrier, because the host waits before it reuses the memory.
  const std::span<const Span> reads(&span, up ? 0 : 1);
  const std::span<const Span> writes(&span, up ? 1 : 0);
  // A download may take the rest of its last word too: both the buffer and the chunk reserve it.
  const bool in_words = span.offset % 4 == 0 && (span.size % 4 == 0 || !up);
  if (!in_words || span.size > kLargestKernelCopy) {
    const Place device = place_of(span);
    const Place host{mapped.handle, offset};
    return submitter_.add({up ? device : host, up ? host : device, span.size}, reads, writes);
  }
  const std::uint64_t host = mapped.address + offset;
  const std::uint64_t count = ceil_div(span.size, 4);
  const auto words = std::bit_cast<std::array<std::uint32_t, 6>>(
      std::array{up ? span.address() : host, up ? host : span.address(), count});
  const auto groups = static_cast<std::uint32_t>(ceil_div(count, kCopyThreads));
  return submitter_.add(
      {&copy_kernel(pipelines_), {groups, 1, 1}, words, reads, writes, span.size});
}

}  // namespace pumice::gpu
