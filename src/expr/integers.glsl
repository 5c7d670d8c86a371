// int and i64.

#define integer_t int
#include "expr/integer_native.glsl"
#undef integer_t

int to_int(uint x) { return int(x); }
float to_float(uint x) { return float(x); }

#if HAS_INT64
#define i64 int64_t
#define integer_t i64
#include "expr/integer_native.glsl"
#undef integer_t

i64 decode_int64(uvec2 bits) { return i64(packUint2x32(bits)); }
uvec2 encode_int64(i64 x) { return unpackUint2x32(uint64_t(x)); }
i64 to_i64(int x) { return i64(x); }
#else
#include "expr/integer_pair.glsl"
#endif

i64 to_i64(i64 x) { return x; }
i64 to_i64(uint x) { return decode_int64(uvec2(x, 0)); }
i64 to_i64(bool x) { return to_i64(uint(x)); }

#define integer_t int
#define to_integer to_int
#define integer_bits 32
#include "expr/integer_generic.glsl"

#define integer_t i64
#define to_integer to_i64
#define integer_bits 64
#include "expr/integer_generic.glsl"
