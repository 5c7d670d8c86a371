#include "gpu/matrix_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/hash.h"
#include "gpu/context.h"

namespace pumice::gpu {
namespace {

constexpr int kLanes = 32;

bool lanes_agree(Device& device, DType dtype) {
  const std::string text = fmt::format(
      "#version 460\n{}\n#include \"gpu/matrix_layout.glsl\"\n",
      dtype == DType::Float16 ? "#define Half float16_t"
                              : "#extension GL_EXT_bfloat16 : require\n#define Half bfloat16_t");
  const Pipeline& pipeline = device.pipeline(hash_bytes(text.data(), text.size()), [&] {
    return ShaderSource{"gpu/matrix_layout.glsl", text};
  });

  std::array<std::uint32_t, kLanes> verdicts{};
  const BufferPtr buffer = device.allocate(sizeof verdicts);
  const Span span{buffer.get(), 0, sizeof verdicts};
  const auto words = std::bit_cast<std::array<std::uint32_t, 2>>(span.address());
  device.stream().launch({&pipeline, {1, 1, 1}, words, {}, {&span, 1}, span.size});
  device.stream().download(verdicts.data(), span);
  return std::ranges::count(verdicts, 1U) == kLanes;
}

}  // namespace

bool has_quad_matrices(Device& device) {
  const Capabilities& capabilities = device.capabilities();
  if (capabilities.subgroup_size != kLanes || !device.context().traits.allows_quad_matrices)
    return false;
  bool found = false;
  for (const MatrixShape& shape : capabilities.cooperative_matrices) {
    if (shape.m != 16 || shape.n != 16 || shape.k != 16) continue;
    if (!lanes_agree(device, shape.operand)) return false;
    found = true;
  }
  return found;
}

}  // namespace pumice::gpu
