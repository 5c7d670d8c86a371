#include "gpu/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "base/error.h"
#include "gpu/budget.h"
#include "gpu/context.h"
#include "gpu/images.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

constexpr std::uint64_t kSparsePieceBytes = 1 << 30;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

bool had_room(vk::Result result) {
  if (is_out_of_memory(result)) return false;
  must(result, "allocate memory");
  return true;
}

class VulkanMemory final : public Memory {
 public:
  // Returns null if there is no room.
  static std::unique_ptr<Memory> create(Context& context, std::uint64_t bytes,
                                        const VmaAllocationCreateInfo& placement,
                                        bool has_images = false) {
    auto memory = std::make_unique<VulkanMemory>(context);
    const bool sparse = bytes > context.traits.largest_allocation;
    if (!memory->create_buffer(bytes, sparse)) return nullptr;
    const bool is_bound = sparse       ? memory->bind_pieces(placement)
                          : has_images ? memory->bind_with_images(placement)
                                       : memory->bind_whole(placement);
    if (!is_bound) {
      if (memory->is_queued_) context.submitter->keep(std::move(memory));
      return nullptr;
    }
    memory->address = context.device.getBufferAddress({.buffer = memory->buffer_});
    return memory;
  }

  explicit VulkanMemory(Context& context) : context_(context) {}

  ~VulkanMemory() override {
    images_.reset();
    context_.device.destroyBuffer(buffer_);
    for (VmaAllocation piece : pieces_) vmaFreeMemory(context_.allocator, piece);
  }

 private:
  bool create_buffer(std::uint64_t bytes, bool sparse) {
    using enum vk::BufferUsageFlagBits;
    vk::BufferCreateInfo info{
        .size = bytes,
        .usage = eStorageBuffer | eShaderDeviceAddress | eTransferSrc | eTransferDst};
    if (sparse) info.flags = vk::BufferCreateFlagBits::eSparseBinding;
    const auto created = context_.device.createBuffer(info);
    if (!had_room(created.result)) return false;
    buffer_ = created.value;
    handle = std::bit_cast<std::uint64_t>(static_cast<VkBuffer>(buffer_));
    size = bytes;
    return true;
  }

  void note_mapping(const VmaAllocationInfo& info) {
    VkMemoryPropertyFlags flags = 0;
    vmaGetMemoryTypeProperties(context_.allocator, info.memoryType, &flags);
    if ((flags & kMappable) == kMappable) mapped = static_cast<std::byte*>(info.pMappedData);
    is_cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0;
  }

  bool bind_whole(const VmaAllocationCreateInfo& placement) {
    VmaAllocation piece = nullptr;
    VmaAllocationInfo info{};
    if (!had_room(vk::Result{
            vmaAllocateMemoryForBuffer(context_.allocator, buffer_, &placement, &piece, &info)})) {
      return false;
    }
    pieces_.push_back(piece);
    note_mapping(info);
    return had_room(vk::Result{vmaBindBufferMemory(context_.allocator, piece, buffer_)});
  }

  // The allocation does not name the buffer, since one that did could hold nothing else.
  bool bind_with_images(const VmaAllocationCreateInfo& placement) try {
    const VkMemoryRequirements needs = images_.emplace(context_).create(buffer_, size);
    VmaAllocation piece = nullptr;
    VmaAllocationInfo info{};
    must(vk::Result{vmaAllocateMemory(context_.allocator, &needs, &placement, &piece, &info)},
         "allocate memory");
    pieces_.push_back(piece);
    note_mapping(info);
    first_image = images_->bind(piece);
    return had_room(vk::Result{vmaBindBufferMemory(context_.allocator, piece, buffer_)});
  } catch (const Error& error) {
    if (error.fault() != Fault::OutOfMemory) throw;
    is_queued_ = images_->are_queued();
    return false;
  }

  // Backs one range of addresses with several allocations.
  bool bind_pieces(const VmaAllocationCreateInfo& placement) {
    const vk::MemoryRequirements whole = context_.device.getBufferMemoryRequirements(buffer_);
    std::vector<vk::SparseMemoryBind> binds;
    for (std::uint64_t offset = 0; offset < whole.size; offset += kSparsePieceBytes) {
      VkMemoryRequirements part = whole;
      part.size = std::min(kSparsePieceBytes, whole.size - offset);
      VmaAllocation piece = nullptr;
      VmaAllocationInfo info{};
      if (!had_room(vk::Result{
              vmaAllocateMemory(context_.allocator, &part, &placement, &piece, &info)})) {
        return false;
      }
      pieces_.push_back(piece);
      binds.push_back({offset, part.size, vk::DeviceMemory(info.deviceMemory), info.offset});
    }
    const vk::SparseBufferMemoryBindInfo bind{buffer_, static_cast<std::uint32_t>(binds.size()),
                                              binds.data()};
    const std::scoped_lock lock(context_.queue_mutex);
    const vk::BindSparseInfo info{.bufferBindCount = 1, .pBufferBinds = &bind};
    vk::Result result = context_.queue.bindSparse(info, nullptr);
    is_queued_ = result == vk::Result::eSuccess;
    if (is_queued_) result = context_.queue.waitIdle();
    if (is_out_of_memory(result)) return false;
    context_.must_run(result, "bind memory");
    return true;
  }

  Context& context_;
  vk::Buffer buffer_;
  std::vector<VmaAllocation> pieces_;
  std::optional<MemoryImages> images_;
  bool is_queued_ = false;  // if binding failed: whether the queue may still use it
};

}  // namespace

std::unique_ptr<Memory> allocate_device_memory(Context& context, std::uint64_t bytes) {
  // This makes VMA read the budget afresh, which other processes change.
  vmaSetCurrentFrameIndex(context.allocator, 0);
  VmaAllocationCreateInfo placement{
      .flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT | VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT,
      .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  // Cached memory is not asked for, since some GPUs are slower over it.
  if (context.traits.unified_memory) {
    placement.flags |= VMA_ALLOCATION_CREATE_MAPPED_BIT;
    placement.preferredFlags = kMappable;
  }
  return VulkanMemory::create(context, bytes, placement, context.images != nullptr);
}

std::unique_ptr<Memory> allocate_mapped_memory(Context& context, std::uint64_t bytes,
                                               Reader reader) {
  const VkMemoryPropertyFlags preferred = reader == Reader::Host
                                              ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                              : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  const VmaAllocationCreateInfo placement{
      .flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT | VMA_ALLOCATION_CREATE_MAPPED_BIT,
      .requiredFlags = kMappable,
      .preferredFlags = preferred};
  auto memory = VulkanMemory::create(context, bytes, placement);
  if (!memory && context.empty_cache) {
    context.empty_cache();
    memory = VulkanMemory::create(context, bytes, placement);
  }
  check(memory != nullptr, Fault::OutOfMemory,
        "out of memory: the driver has no {} bytes that both the host and the GPU can reach",
        bytes);
  check(
      memory->mapped != nullptr, Fault::Device,
      "the driver mapped memory at no address. An old lavapipe does unless XDG_RUNTIME_DIR is set");
  return memory;
}

std::uint64_t free_bytes(const Device& device) {
  VmaAllocator allocator = device.context().allocator;
  vmaSetCurrentFrameIndex(allocator, 0);  // which reads the budget afresh
  std::array<VmaBudget, VK_MAX_MEMORY_HEAPS> budgets{};
  vmaGetHeapBudgets(allocator, budgets.data());
  const VkPhysicalDeviceMemoryProperties* memory = nullptr;
  vmaGetMemoryProperties(allocator, &memory);

  std::uint64_t most = 0;
  for (std::uint32_t heap = 0; heap < memory->memoryHeapCount; ++heap) {
    if ((memory->memoryHeaps[heap].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) continue;
    const VmaBudget& room = budgets[heap];
    most = std::max<std::uint64_t>(most, room.budget - std::min(room.usage, room.budget));
  }
  const MemoryStats stats = device.memory_stats();
  return most + stats.reserved - stats.allocated;
}

}  // namespace pumice::gpu
