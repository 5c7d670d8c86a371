// What fills a kernel's holes: the operands that it reads, and what it computes and stores.
#pragma once

#include <cstdint>
#include <vector>

#include "base/layout.h"
#include "base/scalar.h"
#include "expr/expr.h"

namespace pumice::kernels {

// An index into a plan's buffers.
using BufferId = int;

// The widest load or store, in bytes.
inline constexpr int kVectorBytes = 16;

// A step through an operand by a computed index, which the kernel checks against `size`.
struct Lookup {
  Expr index;  // over earlier operands, none of them a result
  std::int64_t size;
  std::int64_t stride;
  bool wraps;  // whether a negative index counts from the end
};

struct Operand {
  enum class Kind : std::uint8_t {
    Memory,     // an element of buffer `id`
    Position,   // the element's position itself, as in `arange`
    Parameter,  // scalar `id` of the call
    Number,     // `number`
    Result,     // result `id` of the kernel, such as a row's sum
  };

  Kind kind;
  DType dtype;
  int id = 0;
  Strides strides;  // one for each dim of the body
  std::int64_t offset = 0;
  int alignment = kVectorBytes;  // of the buffer's start, in bytes
  std::vector<Lookup> lookups{};
  Scalar number{};
  bool is_image = false;  // loads take the buffer's bytes as texels; stores never do
};

struct Store {
  Operand target;
  Expr value;  // of the target's dtype
};

// Expressions over a grid of elements. Expr::argument(i) is operands[i].
struct Body {
  Shape sizes;  // none is zero
  // Fusion may split a kernel's logical dim into several dims. This is the logical dim of each.
  Dims origins;
  std::vector<Operand> operands;
  std::vector<Expr> values;    // handed to the kernel
  std::vector<DType> results;  // handed back by the kernel
  std::vector<Store> stores;

  // Hands the kernel the elements of an array, or stores its result 0 into one.
  static Body reading(const Shape& sizes, const Operand& source);
  static Body writing(const Shape& sizes, const Operand& target);

  std::int64_t rank() const { return std::ssize(sizes); }

  // The dims that make up these logical dims, outermost first.
  Dims dims_of(const Dims& logical) const;
  std::int64_t extent(const Dims& dims) const { return numel(pick(sizes, dims)); }
  Layout layout(const Operand& operand) const { return {sizes, operand.strides, operand.offset}; }

  // Whether the values or stores need each operand.
  std::vector<bool> used_operands() const;
};

// A kernel's coordinates. Each axis counts through some dims of a body, outermost first. A dim on
// no axis stays at zero.
using Axes = SmallVector<Dims, 4>;

}  // namespace pumice::kernels
