// Decides where barriers go, from the addresses that commands read and write.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gpu/buffer.h"

namespace pumice::gpu {

// A replay declares no addresses, so nothing overlaps it.
enum class Stage : std::uint8_t { Compute, Transfer, Replay };

// Which earlier commands must finish, and be seen by which later ones.
enum class Barrier : std::uint8_t { None, Compute, All };

class Hazards {
 public:
  // Without `overlap`, every command waits for the one before.
  explicit Hazards(bool overlap = true) : overlap_(overlap) {}

  // Notes the next command, and returns the barrier that must come before it.
  Barrier admit(Stage stage, std::span<const Span> reads, std::span<const Span> writes);

  // Every command so far has finished.
  void clear();

 private:
  // Disjoint ranges of addresses, in order.
  class Ranges {
   public:
    bool overlaps(std::span<const Span> spans) const;
    void add(std::span<const Span> spans);
    void clear() { ranges_.clear(); }
    std::size_t size() const { return ranges_.size(); }

   private:
    struct Range {
      std::uint64_t begin, end;
    };
    static Range words_of(const Span& span);

    std::vector<Range> ranges_;
  };

  Barrier needed(Stage stage, std::span<const Span> reads, std::span<const Span> writes) const;

  bool overlap_;
  // Of the commands since the last barrier.
  std::optional<Stage> stage_;
  Ranges read_;
  Ranges written_;
};

}  // namespace pumice::gpu
