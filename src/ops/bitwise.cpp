// Logical and bitwise operators, and shifts.
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

using enum Promote;

const Family kBitwise([](Registry& ops) {
  define_unary(ops, "logical_not", ToBool, operator~);
  define_binary(ops, "logical_and", kTensorsOnly, ToBool, operator&);
  define_binary(ops, "logical_or", kTensorsOnly, ToBool, operator|);
  define_binary(ops, "logical_xor", kTensorsOnly, ToBool, operator^);

  define_unary(ops, "bitwise_not", NoFloat, operator~);
  define_binary(ops, "bitwise_and", kScalarOnEitherSide, NoFloat, operator&);
  define_binary(ops, "bitwise_or", kScalarOnEitherSide, NoFloat, operator|);
  define_binary(ops, "bitwise_xor", kScalarOnEitherSide, NoFloat, operator^);
  define_binary(ops, "__and__", kTensorOrScalar, NoFloat, operator&);
  define_binary(ops, "__or__", kTensorOrScalar, NoFloat, operator|);
  define_binary(ops, "__xor__", kTensorOrScalar, NoFloat, operator^);

  constexpr Overloads kShifts{".Tensor", ".Tensor_Scalar", ".Scalar_Tensor"};
  define_binary(ops, "bitwise_left_shift", kShifts, OnlyInt, operator<<);
  define_binary(ops, "bitwise_right_shift", kShifts, OnlyInt, operator>>);
  define_binary(ops, "__lshift__", kTensorOrScalar, OnlyInt, operator<<);
  define_binary(ops, "__rshift__", kTensorOrScalar, OnlyInt, operator>>);
});

}  // namespace
}  // namespace pumice::ops
