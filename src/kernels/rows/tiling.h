// How a row program's elements are dealt out to threads.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/accessor.h"
#include "kernels/launch.h"
#include "kernels/rows/program.h"

namespace pumice::kernels::rows {

// A team of threads shares each row. In one round, a thread loads `steps` vectors from each of
// `repeats` rows.
struct Tiling {
  // The dims of each axis, in the order of memory.
  Dims rows;
  Dims columns;

  // These are compiled into the shader, so each has few values.
  bool across = false;  // whether memory, and so a vector, runs across the rows
  bool peeled = false;  // whether only the aligned middle of each row is vectors
  int width = 1;
  int leader = 0;  // the operand whose alignment peels a row
  int steps = 1;
  int whole_steps = 0;  // of a held row, that are known to lie inside it
  int edge_steps = 0;   // in which a team takes the edges of a peeled row
  int repeats = 1;
  int threads = 1;
  bool held = false;  // whether rows take one round, and so stay in registers between passes

  // These are not.
  std::int64_t run = 0;    // how many elements lie at equal steps in the direction of memory
  std::int64_t edges = 0;  // elements, at both ends of a peeled row together
  int team = 1;            // a power of two
  int spacing = 1;         // between the threads of a team; those between take neighbouring rows
  std::int64_t tiles = 1;  // groups of rows, each for one workgroup
  std::int64_t parts = 1;  // workgroups that share a tile, and leave partial results

  int row_width() const { return across ? width : 1; }
  int column_width() const { return across ? 1 : width; }
  // Over the axes {rows, columns}.
  Accessor accessor(std::string_view name) const;
};

Tiling choose_tiling(const Program& program, const Launches& launches);

}  // namespace pumice::kernels::rows
