// Compute GLSL to SPIR-V 1.5, for Vulkan 1.2.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/device.h"

namespace pumice::gpu {

// Throws with the compiler's log and the lines that it names.
std::vector<std::uint32_t> compile(const ShaderSource& source);

// Changes with anything that the result of compile() depends on, included files too.
std::uint64_t compilation_digest(const ShaderSource& source);

// The shader's local_size_x.
std::uint32_t workgroup_width(std::span<const std::uint32_t> spirv);

// Defines an empty macro, just after the source's #version.
void add_macro(ShaderSource& source, std::string_view name);

}  // namespace pumice::gpu
