#include "gpu/pipelines.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/error.h"
#include "base/hash.h"
#include "base/stats.h"
#include "base/system.h"
#include "gpu/compiler.h"
#include "gpu/exit.h"
#include "gpu/limits.h"
#include "gpu/submitter.h"

namespace pumice::gpu {
namespace {

// Pipelines that no plan holds, kept in case their model is loaded again.
constexpr std::size_t kMostIdle = 256;
// A large shader takes some 80 MiB to compile, which glibc would keep for each thread that ever
// did. Releasing it takes milliseconds, so that waits for this much compiling.
constexpr std::chrono::milliseconds kCompilingPerRelease{200};

// What the disk keeps of a pipeline.
struct Binaries {
  // Part of the key. Raise it when pack() or the compiler's options change.
  static constexpr int kFormat = 1;

  std::vector<std::uint32_t> spirv;
  std::vector<std::uint8_t> native;  // the driver's VkPipelineCache data

  std::string pack() const {
    const std::uint64_t words = spirv.size();
    std::string bytes(reinterpret_cast<const char*>(&words), sizeof words);
    bytes.append(reinterpret_cast<const char*>(spirv.data()), 4 * words);
    return bytes.append(native.begin(), native.end());
  }

  static Binaries unpack(std::string_view bytes) {
    std::uint64_t words = 0;
    std::memcpy(&words, bytes.data(), sizeof words);
    bytes.remove_prefix(sizeof words);
    Binaries binaries{std::vector<std::uint32_t>(words), {bytes.begin() + 4 * words, bytes.end()}};
    std::memcpy(binaries.spirv.data(), bytes.data(), 4 * words);
    return binaries;
  }
};

vk::ResultValue<vk::Pipeline> create_pipeline(const Context& context,
                                              const std::vector<std::uint32_t>& spirv,
                                              vk::PipelineCache cache, bool is_divisible) {
  const vk::Device device = context.device;
  const Owned<vk::ShaderModule> module{
      device, must(device.createShaderModule({.codeSize = 4 * spirv.size(), .pCode = spirv.data()}),
                   "load a shader")};
  vk::PipelineShaderStageCreateInfo stage{
      .stage = vk::ShaderStageFlagBits::eCompute, .module = *module, .pName = "main"};

  const std::uint32_t lanes = context.capabilities.subgroup_size;
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo pinned{.requiredSubgroupSize = lanes};
  if (context.capabilities.subgroups && workgroup_width(spirv) % lanes == 0) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (context.traits.variable_subgroups) stage.pNext = &pinned;
  }
  // Only where it is needed, since it may cost every workgroup an addition.
  const auto flags =
      is_divisible ? vk::PipelineCreateFlagBits::eDispatchBase : vk::PipelineCreateFlags();
  return device.createComputePipeline(cache,
                                      {.flags = flags, .stage = stage, .layout = context.layout});
}

}  // namespace

const Pipeline& Pipelines::get(std::uint64_t key, const Source& source) {
  Pipeline& pipeline = *find(key, true);
  complete(pipeline, source, false);
  return pipeline;
}

std::shared_ptr<const Pipeline> Pipelines::share(std::uint64_t key, const Source& source,
                                                 bool is_divisible) {
  std::shared_ptr<Pipeline> pipeline =
      find(is_divisible ? (Hasher() << key << "divisible").digest() : key, false);
  complete(*pipeline, source, is_divisible);
  return pipeline;
}

bool Pipelines::has(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  return entries_.contains(key);
}

void Pipelines::trim() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_grown_, false)) return;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> idle;  // the last request, and the key
  for (const auto& [key, entry] : entries_) {
    if (!entry.is_pinned && entry.pipeline.use_count() == 1) {
      idle.emplace_back(entry.last_request, key);
    }
  }
  std::ranges::sort(idle, std::greater());
  for (const auto& [request, key] : idle | std::views::drop(kMostIdle)) {
    context_.submitter->keep(std::move(entries_.extract(key).mapped().pipeline));
  }
  if (compiling_ < kCompilingPerRelease) return;
  compiling_ = {};
  release_free_memory();
}

std::shared_ptr<Pipeline> Pipelines::find(std::uint64_t key, bool pins) {
  const std::scoped_lock lock(mutex_);
  const auto [found, is_new] = entries_.try_emplace(key);
  has_grown_ |= is_new;
  Entry& entry = found->second;
  entry.last_request = ++requests_;
  entry.is_pinned |= pins;
  return entry.pipeline;
}

void Pipelines::complete(Pipeline& pipeline, const Source& source, bool is_divisible) {
  const std::scoped_lock building(pipeline.building_);
  if (pipeline.handle()) return;
  const auto held = hold_off_exit();
  const auto start = std::chrono::steady_clock::now();
  ShaderSource shader = source();
  if (context_.traits.software) add_macro(shader, "IS_SOFTWARE");
  pipeline.handle_ = build(shader, is_divisible);
  pipeline.is_divisible_ = is_divisible;
  const std::scoped_lock lock(mutex_);
  compiling_ += std::chrono::steady_clock::now() - start;
}

Owned<vk::Pipeline> Pipelines::build(const ShaderSource& source, bool is_divisible) const {
  const std::uint64_t key =
      (Hasher() << Binaries::kFormat << compilation_digest(source) << context_.traits.driver_digest
                << context_.capabilities.subgroups << context_.capabilities.subgroup_size
                << context_.capabilities.push_words << (context_.images != nullptr) << is_divisible)
          .digest();
  const std::optional<std::string> stored = disk_.load(key);
  Binaries binaries = stored ? Binaries::unpack(*stored) : Binaries{compile(source)};
  check_fits(source.name, binaries.spirv, context_.capabilities);

  const vk::Device device = context_.device;
  const Owned<vk::PipelineCache> cache{
      device, must(device.createPipelineCache({.initialDataSize = binaries.native.size(),
                                               .pInitialData = binaries.native.data()}),
                   "create a pipeline cache")};
  Owned pipeline(device, must(create_pipeline(context_, binaries.spirv, *cache, is_divisible),
                              fmt::format("compile shader {}", source.name).c_str()));
  if (!stored) {
    binaries.native = must(device.getPipelineCacheData(*cache), "read a pipeline cache");
    disk_.store(key, binaries.pack());
  }
  ++stats().shader_compiles;
  return pipeline;
}

}  // namespace pumice::gpu
