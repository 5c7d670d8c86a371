// A row program as the kernel runs it: folds, grouped into passes over the row.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/rows/rows.h"

namespace pumice::kernels::rows {

// A third logical dim, which counts the parts of a row that is split among workgroups.
inline constexpr std::int64_t kPart = 2;

// A reduction of (value, tag) pairs. Partial results are such pairs too, so the same fold finishes
// what it began. See partial.glsl.
struct Fold {
  enum class Kind : std::uint8_t {
    Sum,
    Product,
    Max,
    Min,
    ArgMax,  // the least tag among the greatest values
    ArgMin,
    SumExp,  // of tag * exp(value - the greatest value)
  };

  Kind kind;
  int result;
  Expr value;
  Expr tag = Expr::constant(0, DType::Int32);
  int pass = 0;
  std::optional<int> kept{};  // the result through which later passes read an element's value

  // For a kind whose result is its tag: the fold that gives the value beside it.
  std::optional<Kind> partner() const;
  Scalar initial_value() const;
};

// The folds of a variance: the sum of x, and then those of x - centre and of its square.
struct Moments {
  Expr x;
  Expr centre;  // the first sum over a number
};

struct Program {
  Body body;  // with no values
  std::vector<Fold> folds;
  // Whether the first pass only takes a sample: the first round of each part of a row.
  bool samples = false;

  static Program from(const Body& body, const std::vector<Reduction>& reductions);

  int passes() const;
  // The most words that a partial result takes.
  int partial_words() const;
  bool moves_along_columns(const Operand& operand) const;
  std::vector<Store> element_stores() const;
  std::vector<Store> row_stores() const;
  // What happens to each element: the value and the tag of each fold in turn, and the stores.
  Body elements() const;
  // Whether some element is needed again after the first pass.
  bool rereads() const;
  // The program's moments, if it has no other folds.
  std::optional<Moments> moments() const;

  // These add an operand, and give its argument.
  Expr add_operand(Operand operand);
  Expr add_result(DType dtype);
  // The same for the result of a new fold.
  Expr add_sum(const Expr& value, int pass);

  // For rows that stay in registers: later passes take an element's value from the fold that
  // computed it, so that a softmax takes each exponential once.
  void keep_values();
  // For rows that do not: a sum of exp(x - max x) joins the pass that finds the maximum.
  void merge_exponential_sums();
};

}  // namespace pumice::kernels::rows
