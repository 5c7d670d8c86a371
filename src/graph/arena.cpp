#include "graph/arena.h"

#include <algorithm>

#include "gpu/buffer.h"

namespace pumice::graph {
namespace {

struct Block {
  kernels::BufferId buffer;
  std::uint64_t bytes;
  std::size_t first_use = SIZE_MAX;
  std::size_t last_use = 0;
  std::uint64_t offset = 0;
};

std::vector<Block> find_lifetimes(const kernels::Launches& launches, kernels::BufferId first) {
  std::vector<Block> blocks;
  for (kernels::BufferId id = first; id < std::ssize(launches.buffer_bytes); ++id) {
    const std::uint64_t bytes = round_up(launches.buffer_bytes[id], gpu::kBufferAlignment);
    blocks.push_back({id, bytes});
  }
  for (std::size_t time = 0; time < launches.list.size(); ++time) {
    for (const kernels::Launch::Address& address : launches.list[time].addresses) {
      if (address.buffer < first) continue;
      Block& block = blocks[address.buffer - first];
      block.first_use = std::min(block.first_use, time);
      block.last_use = time;
    }
  }
  return blocks;
}

}  // namespace

Arena place_buffers(const kernels::Launches& launches, kernels::BufferId first) {
  std::vector<Block> blocks = find_lifetimes(launches, first);
  // Largest first, each in the lowest gap: small blocks fill what large ones leave.
  std::ranges::stable_sort(blocks, std::greater(), &Block::bytes);

  Arena arena{std::vector<std::uint64_t>(launches.buffer_bytes.size())};
  std::vector<Block> placed;  // by offset
  for (Block& block : blocks) {
    for (const Block& other : placed) {
      if (other.last_use < block.first_use || block.last_use < other.first_use) continue;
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
