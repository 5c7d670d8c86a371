#include "kernels/launch.h"

namespace pumice::kernels {

BufferId Launches::add_buffer(std::uint64_t bytes) {
  buffer_bytes.push_back(bytes);
  return static_cast<BufferId>(buffer_bytes.size()) - 1;
}

Operand Launches::scratch(DType dtype, const Shape& sizes) {
  const BufferId buffer = add_buffer(numel(sizes) * size_of(dtype));
  return {Operand::Kind::Memory, dtype, buffer, Layout::contiguous(sizes).strides};
}

}  // namespace pumice::kernels
