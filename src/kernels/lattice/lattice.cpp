#include "kernels/lattice/lattice.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kernels/shader.h"

namespace pumice::kernels {

void plan_lattice(Launches& launches, const Body& scores, const Body& skips, const Body& output) {
  const auto axes = [](const Body& body) {
    return Axes{body.dims_of({0}), body.dims_of({1}), body.dims_of({2})};
  };
  const auto extent = [&](int axis) { return scores.extent(axes(scores)[axis]); };
  const gpu::Capabilities& capabilities = launches.capabilities;
  const int most = capabilities.shared_bytes / 2 / size_of(DType::Float32);
  check(extent(2) <= most, Fault::Unsupported, "{} states are past the limit of {}", extent(2),
        most);
  const int room = std::max(static_cast<int>(std::bit_ceil<std::uint64_t>(extent(2))), 128);

  Shader shader(launches, "kernels/lattice/lattice.glsl", std::min(room, capabilities.max_threads));
  shader.accessors(scores, axes(scores), {{"score"}});
  shader.accessors(skips, axes(skips), {{"skip"}});
  shader.accessors(output, axes(output), {{"target"}});
  shader.define("ROOM", std::min(room, most));
  shader.size("steps", extent(1));
  shader.size("states", extent(2));
  shader.launch(extent(0), 128 * numel(scores.sizes));
}

}  // namespace pumice::kernels
