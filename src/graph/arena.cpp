#include "graph/arena.h"

#include <algorithm>

#include "gpu/buffer.h"

namespace pumice::graph {
namespace {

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

}  // namespace

Arena place_buffers(const kernels::Launches& launches, kernels::BufferId first, bool share) {
  std::vector<Block> blocks = find_lifetimes(launches, first);
  // Largest first, each in the lowest gap: small blocks fill what large ones leave.
  std::ranges::stable_sort(blocks, std::greater(), &Block::bytes);

  Arena arena{std::vector<std::uint64_t>(launches.buffer_bytes.size()), 0, peak_live_bytes(blocks)};
  std::vector<Block> placed;  // by offset
  for (Block& block : blocks) {
    for (const Block& other : placed) {
      if (share && (other.last_use < block.first_use || block.last_use < other.first_use)) continue;
      if (block.offset + block.bytes <= other.offset) break;
      block.offset = std::max(block.offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), block);
    arena.offsets[block.buffer] = block.offset;
    arena.bytes = std::max(arena.bytes, block.offset + block.bytes);
  }
  return arena;
}

}  // namespace pumice::graph
