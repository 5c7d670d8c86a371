// Copies between ordinary host memory and the device: directly where the device's memory is mapped,
// and otherwise through rings of mapped memory.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

#include "gpu/batch.h"
#include "gpu/memory.h"
#include "gpu/submitter.h"

namespace pumice::gpu {

Place place_of(const Span& span);

class Staging {
 public:
  Staging(Context& context, Pipelines& pipelines, Submitter& submitter)
      : context_(context), pipelines_(pipelines), submitter_(submitter) {}

  void upload(const Span& to, const std::byte* from);
  void download(std::byte* to, const Span& from);
  void download(std::span<const Download> all);

  enum class Direction : std::uint8_t { Up, Down };
  // Queues a copy between `span` and the bytes of mapped memory from `offset` on.
  Ticket copy(Direction direction, const Span& span, const Memory& mapped, std::uint64_t offset);

 private:
  // A ring is cut into chunks, so that the host can copy one while the GPU copies another.
  static constexpr std::uint64_t kChunkBytes = 2 << 20;
  static constexpr std::size_t kChunks = 3;
  // One core copies at a fraction of the speed of the bus, so a large transfer is shared out among
  // threads, each with a ring of its own.
  static constexpr std::size_t kRings = 8;

  struct Ring {
    std::mutex mutex;
    std::unique_ptr<Memory> memory;        // allocated on first use
    std::array<Ticket, kChunks> last_use;  // of each chunk
    // Where the next upload goes. Small ones share a chunk.
    std::size_t chunk;
    std::uint64_t used;
  };
  using Rings = std::array<Ring, kRings>;

  template <class Transfer>
  static void share_out(const Span& whole, const Transfer& transfer);
  static void copy_on_host(std::byte* to, const std::byte* from, const Span& span);
  std::unique_lock<std::mutex> take(Ring& ring);
  std::unique_lock<std::mutex> take_idle(Ring& ring);
  void upload_through(Ring& ring, const Span& to, const std::byte* from);
  void download_through(Ring& ring, std::byte* to, const Span& from);

  Context& context_;
  Pipelines& pipelines_;
  Submitter& submitter_;
  // Apart, so that no upload queues behind a download that is waiting for the GPU.
  Rings uploads_{};
  Rings downloads_{};
};

}  // namespace pumice::gpu
