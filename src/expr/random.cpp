#include "expr/random.h"

#include "expr/node.h"

namespace pumice {
namespace {

Operation of_int64(std::string_view function, DType result) {
  return {.function = function, .domain = Operation::only(DType::Int64), .result = result};
}

}  // namespace

Expr random_int32(const Expr& seed, const Expr& offset, const Expr& position) {
  return call(of_int64("random_int32", DType::Int32), {seed, offset, position});
}

Expr random_int64(const Expr& seed, const Expr& offset, const Expr& position) {
  return call(of_int64("random_int64", DType::Int64), {seed, offset, position});
}

Expr random_normal(const Expr& seed, const Expr& offset, const Expr& position) {
  return call(of_int64("random_normal", DType::Float32), {seed, offset, position});
}

Expr random_exponential(const Expr& seed, const Expr& offset, const Expr& position) {
  return call(of_int64("random_exponential", DType::Float32), {seed, offset, position});
}

Expr scale_bits(const Expr& bits, const Expr& range) {
  return call(of_int64("scale_bits", DType::Int64), {bits, range});
}

}  // namespace pumice
