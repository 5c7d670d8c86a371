#include "graph/arena.h"

#include <algorithm>

#include "gpu/buffer.h"

namespace pumice::graph {
namespace {

constexpr int kMostTries = 16;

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
  std::vector<std::uint64_t> live;  // by wave
  for (const Block& block : blocks) {
    live.resize(std::max<std::size_t>(live.size(), block.last_use + 1));
    for (int wave = block.first_use; wave <= block.last_use; ++wave) live[wave] += block.bytes;
  }
  return live.empty() ? 0 : std::ranges::max(live);
}

// Puts each block, in order, in the tightest gap among the blocks that are alive with it.
std::uint64_t place_in_order(std::vector<Block>& blocks, bool share) {
  std::uint64_t total = 0;
  std::vector<const Block*> placed;  // by offset
  for (Block& block : blocks) {
    std::uint64_t end = 0;  // of the blocks in the way so far
    std::uint64_t tightest = UINT64_MAX;
    for (const Block* other : placed) {
      if (share && (other->last_use < block.first_use || block.last_use < other->first_use))
        continue;
      if (end + block.bytes <= other->offset && other->offset - end < tightest) {
        tightest = other->offset - end;
        block.offset = end;
      }
      end = std::max(end, other->offset + other->bytes);
    }
    if (tightest == UINT64_MAX) block.offset = end;
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), &block);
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
