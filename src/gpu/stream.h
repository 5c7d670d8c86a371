// A device's queue of work: in order, asynchronous, and safe to call from any thread.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "gpu/buffer.h"

namespace pumice::gpu {

class Pipeline;
class Pipelines;
class Recording;
class Submitter;
struct Context;

struct Dispatch {
  const Pipeline* pipeline;
  std::array<std::uint32_t, 3> grid;
  // The push constants. Past Capabilities::push_words they go in a parameter buffer, and the push
  // constants hold its address.
  std::span<const std::uint32_t> words;
  // The stream places barriers from these alone.
  std::span<const Span> reads;
  std::span<const Span> writes;
  // Bytes moved plus a sixteenth of the arithmetic operations. It decides when to submit.
  std::uint64_t work;
};

struct Download {
  void* to;
  Span from;
};

// What a kernel writes, with plain stores, when it meets a bad index.
struct IndexFault {
  std::uint32_t raised;
  std::uint32_t size;
  std::int64_t index;
};

class Stream {
 public:
  Stream(Context& context, Pipelines& pipelines, Submitter& submitter);
  ~Stream();

  // Copies what it needs from `dispatch`. The work starts soon, with no further call.
  void launch(const Dispatch& dispatch);

  // Runs a recording after all earlier work, and before all later work. `writes` are only stamped.
  void replay(std::shared_ptr<const Recording> recording, std::span<const std::uint32_t> table,
              std::span<const Span> writes);

  // `from` may be reused as soon as this returns.
  void upload(const Span& to, const void* from);
  // Synchronises.
  void download(void* to, const Span& from);
  // Synchronises, and waits only once for all the small ones.
  void download(std::span<const Download> all);

  // Waits for all work so far. Throws Fault::Index, once, if a kernel met a bad index.
  void synchronize();

  // While one lives, work waits to go in one submit with the download that is about to follow.
  class Hold {
   public:
    explicit Hold(Stream& stream);
    Hold(const Hold&) = delete;
    ~Hold();

   private:
    Submitter& submitter_;
  };

  // A small download that waits only for the work before it, while later work runs on.
  class Mailbox {
   public:
    Mailbox(Stream& stream, std::uint64_t bytes);
    ~Mailbox();

    // Queues the copy, and submits all work so far.
    void post(const Span& from);
    // Waits for what was last posted. Throws Fault::Index as `synchronize` does.
    std::span<const std::byte> collect();

   private:
    struct Letter;
    Stream& stream_;
    std::unique_ptr<Letter> letter_;
  };

  // The device address of the stream's IndexFault.
  std::uint64_t fault_address() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pumice::gpu
