// Partial_<dtype> for each type of value, and the shared memory through which threads trade them.

#define EACH_ROW_LANE [[unroll]] for (int lane = 0; lane < rows_WIDTH; ++lane)

// As in Fold::Kind.
const int kind_sum = 0, kind_product = 1, kind_max = 2, kind_min = 3;
const int kind_argmax = 4, kind_argmin = 5, kind_sum_exp = 6;

bool is_tagged(int kind) { return kind >= kind_argmax; }

// Whether an element may be folded twice.
bool is_idempotent(int kind) { return kind >= kind_max && kind <= kind_argmin; }

// A tag that changes no result.
uint empty_tag(int kind) { return kind == kind_argmax || kind == kind_argmin ? ~0u : 0u; }

uint tag_bits(int tag) { return uint(tag); }
uint tag_bits(float tag) { return floatBitsToUint(tag); }

// How many threads' partial results are combined between two barriers.
const uint kBoardRadix = 8;

// A partial result is the value's one or two words, and then the tag if it has one.
shared uint board[PARTIAL_WORDS][rows_WIDTH][THREADS];

void post(int lane, uvec3 bits, int value_words, bool tagged) {
  board[0][lane][gl_LocalInvocationIndex] = bits.x;
  if (value_words == 2) board[1 % PARTIAL_WORDS][lane][gl_LocalInvocationIndex] = bits.y;
  if (tagged) board[PARTIAL_WORDS - 1][lane][gl_LocalInvocationIndex] = bits.z;
}

uvec3 posted(int lane, uint thread, int value_words, bool tagged) {
  return uvec3(board[0][lane][thread],
               value_words == 2 ? board[1 % PARTIAL_WORDS][lane][thread] : 0,
               tagged ? board[PARTIAL_WORDS - 1][lane][thread] : 0);
}

#define Partial Partial_bool
#define value_t bool
#define value_words 1
#define to_bits encode_bool
#define from_bits decode_bool
#include "kernels/rows/partial.glsl"

#define Partial Partial_int32
#define value_t int
#define value_words 1
#define to_bits encode_int32
#define from_bits decode_int32
#include "kernels/rows/partial.glsl"

#define Partial Partial_int64
#define value_t i64
#define value_words 2
#define to_bits encode_int64
#define from_bits decode_int64
#include "kernels/rows/partial.glsl"

#define Partial Partial_float32
#define value_t float
#define value_words 1
#define to_bits encode_float32
#define from_bits decode_float32
#include "kernels/rows/partial.glsl"

#if HAS_FLOAT64
#define Partial Partial_float64
#define value_t double
#define value_words 2
#define to_bits encode_float64
#define from_bits decode_float64
#include "kernels/rows/partial.glsl"
#endif
