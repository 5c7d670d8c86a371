// The two products that the forward and backward kernels are made of.
//
// A workgroup keeps ROWS rows of its own operands, while the passing operands go by, COLUMNS rows a
// step. Each pair belongs to a side: that of the heads of queries and keys, or that of the values.
// The kernel defines own_chunk(), passing_chunk(), and for each side whether it multiplies
//
//   ACROSS   scores = own passing^T
//   DOWN     totals += scores passing
//
// In each step it takes the products across and then those down, each in the order of the sides,
// which tells this code what to fetch ahead. A thread has kRows rows of scores, each in kQuads runs
// of four columns. LANES threads share each row. The includes below both define:
//
//   uint own_row(r), own_column(c)              in the tile and the step
//   float kGrowth                               multiply_down() takes its scores so much too large
//   void begin(tile)
//   void multiply_across(side, tile, first, out scores)
//   void multiply_down(side, tile, first, scores)
//   void scale_totals(side, factors[kRows])
//   void settle_totals(side)                    settled[side][r][i] is then dims from total_dim(i)

const uvec2 WIDTH = uvec2(HEAD, VALUE);

uint thread = gl_LocalInvocationIndex;
uint lane = thread % LANES;

bool is_dim(int side, uint dim) {
  return PADDED == 0 || dim < (side == HEADS ? head_size : value_size);
}

// Floats, since NVIDIA's compiler pins a vec4 to neighbouring registers, at the cost of moves.
#define Scores float[kRows][kQuads][4]

vec4 as_quad(float x[4]) { return vec4(x[0], x[1], x[2], x[3]); }

#if MATRICES
#include "kernels/attention/matrices.glsl"
#else
#include "kernels/attention/floats.glsl"
#endif

#if MASKED
mask_Data biases[kRows][kQuads][4 / mask_WIDTH];
#endif

// Fetches a step's part of the mask. Past the edges it is that of some other score.
void fetch_biases(Tile tile, uint first) {
#if MASKED
  EACH (r, kRows)
    EACH (c, kQuads)
      EACH (i, 4 / mask_WIDTH) {
        const uint row = min(tile.row + own_row(r), rows - 1);
        const uint column = min(first + own_column(c) + i, columns - mask_WIDTH);
        biases[r][c][i] = mask_fetch(tile.batch, row, column);
      }
#endif
}

// Turns products into scores, and hides those that their rows do not see if `is_edge`. Each form
// computes every score, since NVIDIA's compiler copies what one side of a branch leaves alone.
void score_all(Tile tile, uint first, bool is_edge, inout Scores scores) {
  EACH (r, kRows) {
    const ivec2 span = ivec2(visible(tile, tile.row + own_row(r)) - first - own_column(0));
    EACH (c, kQuads)
      EACH (i, 4) {
#if MASKED
        const float bias = mask_value0(biases[r][c][i / mask_WIDTH], int(i % mask_WIDTH));
#else
        const float bias = 0;
#endif
        const int column = int(c * 4 * LANES + i);
        const bool is_hidden =
            is_edge && (column >= span.y || (WINDOWED + TRANSPOSED > 0 && column < span.x));
        scores[r][c][i] =
            score_of(is_hidden ? 0.0 : scores[r][c][i], is_hidden ? -kInfinity : bias);
      }
  }
}

void find_scores(Tile tile, uint first, out Scores scores) {
  multiply_across(HEADS, tile, first, scores);
#if CAUSAL || RAGGED
  if (first < visible(tile, tile.row + ROWS - 1).x || first + COLUMNS > visible(tile, tile.row).y) {
    score_all(tile, first, true, scores);
  } else
#endif
    score_all(tile, first, false, scores);
  fetch_biases(tile, first + COLUMNS);
}

// A weight for multiply_down(), kGrowth times too large.
float grown_weight(float score, float top) {
  const float bits = log2(kGrowth);
#if MASKED
  precise float below = score - top;
  return exp2(fma(below, kBitsPerScore, bits));
#else
  precise float below = score - (top - bits);
  return exp2(below);
#endif
}
