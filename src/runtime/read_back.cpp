#include "runtime/read_back.h"

#include "graph/builder.h"

namespace pumice::runtime {
namespace {

template <class T>
T download(gpu::Device& device, gpu::Buffer& buffer) {
  T value{};
  device.stream().download(&value, {&buffer, 0, sizeof value});
  return value;
}

}  // namespace

graph::Value to_read_back(const graph::Value& question) {
  return is_integer(question.dtype()) ? cast(question, DType::Int64) : widen(question);
}

Scalar read_back(gpu::Device& device, gpu::Buffer& buffer, DType dtype) {
  if (dtype == DType::Bool) return download<std::uint8_t>(device, buffer) != 0;
  if (dtype == DType::Int64) return download<std::int64_t>(device, buffer);
  return dtype == DType::Float32 ? download<float>(device, buffer)
                                 : download<double>(device, buffer);
}

}  // namespace pumice::runtime
