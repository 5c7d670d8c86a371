#include "expr/bits.h"

#include "expr/node.h"

namespace pumice {

Expr bits_of(const Expr& x) {
  return call({"floatBitsToInt", Operation::only(DType::Float32), {}, DType::Int32}, {x});
}

Expr float_with_bits(const Expr& bits) {
  return call({"intBitsToFloat", Operation::only(DType::Int32), {}, DType::Float32}, {bits});
}

}  // namespace pumice
