// The functions that expressions are written in: see expr/glsl.h for the types.
//
// Results are within a few ulp over the whole range, with NaN, infinity and signed zero as C has
// them. Nothing here assumes that fma() rounds once, or that float32 subnormals survive arithmetic.
// The polynomials are minimax fits, for the range that each states.

const float kInfinity = uintBitsToFloat(0x7f800000u);
const float kNan = uintBitsToFloat(0x7fc00000u);

// 2^n, for n from -126 to 127.
float power_of_two(int n) { return intBitsToFloat((n + 127) << 23); }

// Each part builds on those above it.
// clang-format off
#include "expr/bool.glsl"
#include "expr/integers.glsl"
#include "expr/floats.glsl"
#include "expr/encoding.glsl"
#include "expr/exponential.glsl"
#include "expr/trigonometric.glsl"
#include "expr/special.glsl"
#include "expr/gamma.glsl"
#include "expr/bessel.glsl"
#include "expr/polynomials.glsl"
#include "expr/complex.glsl"
#include "expr/random.glsl"
// clang-format on
