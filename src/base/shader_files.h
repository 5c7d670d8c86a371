// The .glsl files under src/, embedded at build time.
#pragma once

#include <string_view>

namespace pumice {

// The text of a file, by its path below src/, such as "kernels/map/map.glsl".
std::string_view shader_file(std::string_view path);

}  // namespace pumice
