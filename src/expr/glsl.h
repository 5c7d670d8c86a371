// Writes expressions as GLSL, on top of expr/maths.glsl.
//
// In a shader a value has one of five types: bool, int, i64, float or double. A narrow dtype is
// held in its widened type, already rounded or wrapped. i64 is int64_t or a pair of words, so GLSL
// that is generic in the type calls the library's overloads: add, sub, mul, less, equal_to,
// maximum, minimum, is_nan, to_float, to_int, to_i64 and so on.
//
// Bits travel as a uvec2, low word first, with zeros above the element. For each dtype, such as
// float16, the library has `float decode_float16(uvec2)` and `uvec2 encode_float16(float)`.
// Encoding rounds or wraps as `cast` does.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "expr/expr.h"

namespace pumice {

std::string_view glsl_type(DType dtype);

// A GLSL expression for the value, of type glsl_type(dtype).
std::string glsl_constant(const Scalar& value, DType dtype);

// The statements of a function that returns the expression's value. `argument` spells argument i.
std::string glsl_statements(const Expr& expr, const std::function<std::string(int)>& argument);

// Drops a last cast that encoding into the expression's dtype would repeat.
Expr before_encoding(const Expr& expr);

// How many operations the expression takes, counting each of the library's functions as one.
std::int64_t count_operations(const Expr& expr);

// Whether any part of the expression is a float64.
bool uses_float64(const Expr& expr);

}  // namespace pumice
