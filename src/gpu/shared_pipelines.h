// Pipelines that last only as long as plans use them, since sizes baked into shaders have no end.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "gpu/device.h"

namespace pumice::gpu {

// As Device::pipeline, for dispatches of this much work. If that is too much for one submission
// the stream cuts their grids, so the shader must take the grid as kernels/prelude.glsl does.
std::shared_ptr<const Pipeline> share_pipeline(Device& device, std::uint64_t key,
                                               const std::function<ShaderSource()>& source,
                                               std::uint64_t work);

// Of those that nothing holds, frees all but the latest few hundred.
void trim_pipelines(Device& device);

}  // namespace pumice::gpu
