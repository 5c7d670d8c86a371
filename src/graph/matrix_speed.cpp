#include "graph/matrix_speed.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/hash.h"
#include "gpu/disk_cache.h"
#include "gpu/fast_paths.h"
#include "gpu/quirks.h"
#include "graph/builder.h"
#include "graph/emit.h"
#include "graph/matmul.h"
#include "graph/tuning.h"

namespace pumice::graph {
namespace {

bool could_use_matrices(const Node& node) {
  const auto is_narrow = [](const Value& input) { return size_of(input.dtype()) == 2; };
  return node.as<Kernel>() != nullptr && std::ranges::any_of(node.inputs, is_narrow);
}

// A linear layer that fills a GPU, and takes a weak one a few milliseconds.
Plan plan_layer(gpu::Device& device, const gpu::Capabilities& capabilities) {
  const std::int64_t size = gpu::devices()[device.index()].software ? 64 : 1024;
  const Layout square = Layout::contiguous({size, size});
  const DType dtype = device.capabilities().cooperative_matrices.front().operand;
  Graph graph;
  const Value rows = graph.input(dtype, square, {.name = 0});
  const Value weight = graph.input(dtype, square, {.name = 1});
  graph.output(cast(matmul(rows, transpose(weight, 0, 1)), dtype));
  kernels::Launches launches{capabilities};
  emit(graph, launches);
  return {device, std::move(launches)};
}

bool matrices_lose(gpu::Device& device, const gpu::Capabilities& plain) {
  const gpu::DiskCache cache(gpu::DiskCache::default_folder());
  const std::uint64_t key =
      (Hasher() << "matrices" << gpu::driver_digest(device) << device.capabilities().quad_matrices)
          .digest();
  if (const std::optional<std::string> known = cache.load(key)) return *known == "slower";
  const bool lose =
      quickest({plan_layer(device, device.capabilities()), plan_layer(device, plain)}) != 0;
  cache.store(key, lose ? "slower" : "quicker");
  return lose;
}

gpu::Capabilities measure(gpu::Device& device) {
  gpu::Capabilities plain = device.capabilities();
  plain.cooperative_matrices.clear();
  plain.quad_matrices = false;
  return matrices_lose(device, plain) ? plain : device.capabilities();
}

}  // namespace

const gpu::Capabilities& capabilities_for(gpu::Device& device, const Graph& graph) {
  if (device.capabilities().cooperative_matrices.empty() ||
      gpu::quirks_of(device).trusts_matrices ||
      std::ranges::none_of(graph.nodes(), could_use_matrices)) {
    return device.capabilities();
  }
  static std::mutex mutex;
  // Never destroyed, since other threads may still plan at exit.
  static auto* const measured = new std::map<int, gpu::Capabilities>;
  const std::scoped_lock lock(mutex);
  if (!measured->contains(device.index())) measured->emplace(device.index(), measure(device));
  return measured->at(device.index());
}

}  // namespace pumice::graph
