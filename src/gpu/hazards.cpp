#include "gpu/hazards.h"

#include <algorithm>

namespace pumice::gpu {
namespace {

// Past this, one barrier costs less than keeping track.
constexpr std::size_t kMostRanges = 512;

}  // namespace

Barrier Hazards::admit(Stage stage, std::span<const Span> reads, std::span<const Span> writes) {
  const Barrier barrier = needed(stage, reads, writes);
  if (barrier != Barrier::None) clear();
  stage_ = stage;
  read_.add(reads);
  written_.add(writes);
  return barrier;
}

void Hazards::clear() {
  stage_.reset();
  read_.clear();
  written_.clear();
}

Barrier Hazards::needed(Stage stage, std::span<const Span> reads,
                        std::span<const Span> writes) const {
  if (!stage_) return Barrier::None;
  // A compute barrier orders nothing for a copy, and the ranges before it are forgotten.
  if (stage != *stage_ || stage == Stage::Replay || !overlap_) return Barrier::All;
  const bool conflict = written_.overlaps(reads) || written_.overlaps(writes) ||
                        read_.overlaps(writes) || read_.size() + written_.size() > kMostRanges;
  if (!conflict) return Barrier::None;
  return stage == Stage::Compute ? Barrier::Compute : Barrier::All;
}

// Without narrow storage, a kernel reaches a byte through the word around it.
Hazards::Ranges::Range Hazards::Ranges::words_of(const Span& span) {
  constexpr std::uint64_t kWithinWord = 3;
  return {span.address() & ~kWithinWord, (span.address() + span.size + kWithinWord) & ~kWithinWord};
}

bool Hazards::Ranges::overlaps(std::span<const Span> spans) const {
  return std::ranges::any_of(spans, [&](const Span& span) {
    if (span.size == 0) return false;
    const Range range = words_of(span);
    const auto next = std::ranges::upper_bound(ranges_, range.begin, {}, &Range::end);
    return next != ranges_.end() && next->begin < range.end;
  });
}

void Hazards::Ranges::add(std::span<const Span> spans) {
  for (const Span& span : spans) {
    if (span.size == 0) continue;
    const Range range = words_of(span);
    const auto first = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
    auto last = first;
    while (last != ranges_.end() && last->begin <= range.end) ++last;
    if (first == last) {
      ranges_.insert(first, range);
    } else {
      *first = {std::min(range.begin, first->begin), std::max(range.end, std::prev(last)->end)};
      ranges_.erase(std::next(first), last);
    }
  }
}

}  // namespace pumice::gpu
