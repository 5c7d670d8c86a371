#include "gpu/pipelines.h"

#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/stats.h"
#include "gpu/compiler.h"
#include "gpu/limits.h"

namespace pumice::gpu {
namespace {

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
                                              vk::PipelineCache cache) {
  const vk::Device device = context.device;
  const Scoped<vk::ShaderModule> module{
      device, must(device.createShaderModule({.codeSize = 4 * spirv.size(), .pCode = spirv.data()}),
                   "load a shader")};
  vk::PipelineShaderStageCreateInfo stage{
      .stage = vk::ShaderStageFlagBits::eCompute, .module = module.handle, .pName = "main"};

  const std::uint32_t lanes = context.capabilities.subgroup_size;
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo pinned{.requiredSubgroupSize = lanes};
  if (context.capabilities.subgroups && workgroup_width(spirv) % lanes == 0) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    if (context.traits.variable_subgroups) stage.pNext = &pinned;
  }
  return device.createComputePipeline(cache, {.stage = stage, .layout = context.layout});
}

}  // namespace

const Pipeline& Pipelines::get(std::uint64_t key, const std::function<ShaderSource()>& source) {
  std::unique_lock lock(mutex_);
  Pipeline& pipeline = pipelines_[key];
  lock.unlock();

  const std::scoped_lock building(pipeline.building_);
  if (pipeline.handle_) return pipeline;
  ShaderSource shader = source();
  if (context_.traits.software) add_macro(shader, "IS_SOFTWARE");
  pipeline.handle_ = build(shader);
  return pipeline;
}

bool Pipelines::has(std::uint64_t key) {
  const std::scoped_lock lock(mutex_);
  return pipelines_.contains(key);
}

vk::Pipeline Pipelines::build(const ShaderSource& source) const {
  const std::uint64_t key =
      (Hasher() << Binaries::kFormat << compilation_digest(source) << context_.traits.driver_digest
                << context_.capabilities.subgroups << context_.capabilities.subgroup_size
                << context_.capabilities.push_words << (context_.images != nullptr))
          .digest();
  const std::optional<std::string> stored = disk_.load(key);
  Binaries binaries = stored ? Binaries::unpack(*stored) : Binaries{compile(source)};
  check_fits(source.name, binaries.spirv, context_.capabilities);

  const vk::Device device = context_.device;
  const Scoped<vk::PipelineCache> cache{
      device, must(device.createPipelineCache({.initialDataSize = binaries.native.size(),
                                               .pInitialData = binaries.native.data()}),
                   "create a pipeline cache")};
  const vk::Pipeline pipeline = must(create_pipeline(context_, binaries.spirv, cache.handle),
                                     fmt::format("compile shader {}", source.name).c_str());
  if (!stored) {
    binaries.native = must(device.getPipelineCacheData(cache.handle), "read a pipeline cache");
    disk_.store(key, binaries.pack());
  }
  ++stats().shader_compiles;
  return pipeline;
}

}  // namespace pumice::gpu
