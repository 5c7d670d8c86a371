// Accessors: the generated GLSL through which a kernel loads and stores. They own all addressing.
//
// An accessor handles `width` elements at once, consecutive along one axis. The kernel passes one
// uint for each axis, and promises that all the elements are in range and that the coordinate on
// that axis is a multiple of the width, unless it names a run. An accessor named x with coordinates
// c... defines:
//
//   x_WIDTH
//   x_Data x_fetch(c...)                       every load, and no arithmetic on what was loaded
//   T x_value0(x_Data, int lane, Results)      values[0] of one element; x_value1 and so on too.
//                                              Results may be left out if the value needs none.
//   T x_read(c...)                             fetches, and gives values[0] of the first element
//   uvec4[] x_pack0(x_Data)                    values[0] of all lanes, as bits of its dtype
//   void x_store(c..., x_Data, Results[width]) every store; Results[] may be left out if none
//   void x_write(c..., Results[width])         fetches and stores
//   uint x_head(c...)                          with a leader: the steps to the next vector's start
//
// Results is a struct of the body's results, r0, r1 and so on. Unroll every loop over lanes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/body.h"
#include "kernels/words.h"

namespace pumice::kernels {

struct Accessor {
  std::string_view name;
  int axis = 0;
  int width = 1;
  // If not 0, a vector may start anywhere, but crosses no multiple of this.
  std::int64_t run = 0;
  // With a run, this operand may decide the starts: they are where its address is aligned. It lies
  // side by side along the whole axis.
  std::optional<int> leader{};
};

// How the elements of one vector lie in an operand.
enum class Spread : std::uint8_t {
  Same,       // at one place
  Packed,     // side by side and aligned, so that wide loads and stores reach them
  Shifted,    // side by side and narrow, so that loads take the whole words around them
  Strided,    // at equal steps
  Broken,     // at equal steps, but for one jump where a run ends
  Scattered,  // anywhere
};

Spread spread(const Body& body, const Operand& operand, const Axes& axes, const Accessor& accessor);
inline Spread spread(const Body& body, const Operand& operand, const Axes& axes, int axis,
                     int width) {
  return spread(body, operand, axes, {.axis = axis, .width = width});
}

// The width at which the body's widest elements that vary along an axis fill kVectorBytes.
int natural_width(const Body& body, const Axes& axes, int axis);

// An operand with its sizes and strides turned into words.
struct BoundOperand {
  struct Step {
    WordPair size;  // a divisor; unused in an axis's last step
    Word stride;
  };
  struct BoundLookup {
    Expr index;
    Word size;
    Word stride;
    bool wraps;
  };

  int index;  // in the body's operands or stores
  Operand::Kind kind;
  DType dtype;
  bool is_image;
  WordPair source;  // the address, or a scalar's bits, or a result's number
  Word start;
  SmallVector<SmallVector<Step, 3>, 4> steps;  // for each axis, innermost first
  std::vector<BoundLookup> lookups;
  SmallVector<Spread, 2> spreads;  // for each accessor
};

// A body and its accessors, free of sizes: all that their GLSL depends on.
struct BoundBody {
  BoundBody(const Body& body, const Axes& axes, std::vector<Accessor> accessors, Words& words);

  int axis_count;
  std::vector<Accessor> accessors;
  std::vector<BoundOperand> operands;  // only those in use
  std::vector<BoundOperand> targets;
  std::vector<Expr> values;
  std::vector<Expr> stored;
};

Hasher& operator<<(Hasher& hasher, const BoundBody& body);

// The elements of its buffer that an operand can reach.
Layout reach(const Body& body, const Operand& operand);

std::string accessor_glsl(const BoundBody& body);

}  // namespace pumice::kernels
