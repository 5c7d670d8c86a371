#include "graph/arena.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>

#include "gpu/buffer.h"

namespace pumice::graph {
namespace {

constexpr int kMostTries = 16;
// A block that is alive with more than these is not fitted between them, which keeps time linear.
constexpr std::size_t kMostNeighbours = 2048;

struct Block {
  kernels::BufferId buffer;
  std::uint64_t bytes;
  int first_use = INT32_MAX;
  int last_use = 0;
  std::uint64_t offset = 0;
};

std::vector<Block> find_lifetimes(const kernels::Launches& launches, kernels::BufferId first) {
  std::vector<Block> blocks;
  for (kernels::BufferId id = first; id < std::ssize(launches.buffer_bytes); ++id) {
    const std::uint64_t bytes = round_up(launches.buffer_bytes[id], gpu::kBufferAlignment);
    blocks.push_back({id, bytes});
  }
  for (const kernels::Launch& launch : launches.list) {
    for (const kernels::Launch::Address& address : launch.addresses) {
      if (address.buffer < first) continue;
      Block& block = blocks[address.buffer - first];
      block.first_use = std::min(block.first_use, launch.wave);
      block.last_use = launch.wave;
    }
  }
  std::erase_if(blocks, [](const Block& block) { return block.first_use > block.last_use; });
  return blocks;
}

std::uint64_t peak_live_bytes(const std::vector<Block>& blocks) {
  std::vector<std::uint64_t> live(1);  // by wave: first its change, which may wrap
  for (const Block& block : blocks) {
    live.resize(std::max<std::size_t>(live.size(), block.last_use + 2));
    live[block.first_use] += block.bytes;
    live[block.last_use + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

// The blocks that have a place, by when they are alive.
class Placed {
 public:
  void add(const Block& block) {
    const std::uint64_t waves = block.last_use - block.first_use + 1;
    by_lifetime_[std::bit_ceil(waves)].emplace(block.first_use, &block);
  }

  // Those that are alive with a block, by offset. Empty if they are too many.
  std::optional<std::vector<const Block*>> beside(const Block& block) const {
    std::vector<const Block*> found;
    for (const auto& [waves, by_start] : by_lifetime_) {
      const auto end = by_start.upper_bound(block.last_use);
      for (auto entry = by_start.upper_bound(block.first_use - waves); entry != end; ++entry) {
        if (entry->second->last_use >= block.first_use) found.push_back(entry->second);
        if (found.size() > kMostNeighbours) return std::nullopt;
      }
    }
    std::ranges::sort(found, {}, &Block::offset);
    return found;
  }

 private:
  // A block of a short life can only meet those that start shortly before it ends, so blocks are
  // grouped by the power of two above their lifetimes.
  std::map<std::int64_t, std::multimap<std::int64_t, const Block*>> by_lifetime_;
};

// The start of the tightest gap that holds so many bytes, or else the end of the last block.
std::uint64_t best_gap(const std::vector<const Block*>& others, std::uint64_t bytes) {
  std::uint64_t end = 0;  // of the blocks so far
  std::uint64_t tightest = UINT64_MAX;
  std::optional<std::uint64_t> best;
  for (const Block* other : others) {
    if (end + bytes <= other->offset && other->offset - end < tightest) {
      tightest = other->offset - end;
      best = end;
    }
    end = std::max(end, other->offset + other->bytes);
  }
  return best.value_or(end);
}

// Puts each block, in order, among the blocks that are alive with it.
std::uint64_t place_in_order(std::vector<Block>& blocks, bool share) {
  std::uint64_t total = 0;
  Placed placed;
  for (Block& block : blocks) {
    const auto others = share ? placed.beside(block) : std::nullopt;
    block.offset = others ? best_gap(*others, block.bytes) : total;
    placed.add(block);
    total = std::max(total, block.offset + block.bytes);
  }
  return total;
}

}  // namespace

Arena place_buffers(const kernels::Launches& launches, kernels::BufferId first, bool share) {
  std::vector<Block> blocks = find_lifetimes(launches, first);
  Arena arena{std::vector<std::uint64_t>(launches.buffer_bytes.size()), UINT64_MAX,
              peak_live_bytes(blocks)};
  // Largest first is usually best. If it wastes room, the block that ends highest is the one that
  // found none, so it goes first in the next try.
  std::ranges::stable_sort(blocks, std::greater(), &Block::bytes);
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (const std::uint64_t total = place_in_order(blocks, share); total < arena.bytes) {
      arena.bytes = total;
      for (const Block& block : blocks) arena.offsets[block.buffer] = block.offset;
    }
    if (arena.bytes <= arena.peak_live_bytes + arena.peak_live_bytes / 16) break;
    const auto highest =
        std::ranges::max_element(blocks, {}, [](const Block& b) { return b.offset + b.bytes; });
    std::rotate(blocks.begin(), highest, highest + 1);
  }
  return arena;
}

}  // namespace pumice::graph
