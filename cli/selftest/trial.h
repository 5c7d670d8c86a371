// A small program with made-up inputs, and what it should give.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "gpu/device.h"
#include "runtime/program.h"

namespace pumice::cli {

using Numbers = std::vector<double>;

// An input. Its dtype holds every value exactly.
struct Array {
  runtime::Ref ref;
  DType dtype;
  Shape sizes;
  Numbers values;  // row-major

  double operator[](std::int64_t i) const { return values[i]; }
  std::int64_t count() const { return std::ssize(values); }
};

// An op's argument, written as in Python. `{}` is None.
struct Argument {
  Argument() = default;
  Argument(runtime::Ref ref) : term{ref} {}
  Argument(const Array& array) : term{array.ref} {}
  Argument(std::convertible_to<Scalar> auto number) : term{Scalar(number)} {}
  Argument(DType dtype) : Argument(static_cast<int>(dtype)) {}
  Argument(std::initializer_list<std::int64_t> list);

  runtime::Term term;
};

struct Finding {
  std::string problem;  // empty if every result was right
  std::set<std::string> kernels;
  bool is_skipped = false;  // the GPU lacks a dtype
};

class Trial {
 public:
  // Inputs come before any call.
  Array input(DType dtype, const Shape& sizes, Numbers values);
  // From -1 to 1.
  Array reals(DType dtype, const Shape& sizes);
  Array integers(DType dtype, const Shape& sizes, std::int64_t least, std::int64_t most);
  // Plans may fold and pack a weight, and read it as an image.
  void make_weight(const Array& array);
  bool has_weights() const;

  runtime::Ref call(std::string op, const std::vector<Argument>& arguments);
  std::vector<runtime::Ref> call(std::string op, const std::vector<Argument>& arguments,
                                 int results);
  // Integers must be equal, and floats as near as their dtype allows.
  void expect(runtime::Ref result, Numbers values);

  Finding run(gpu::Device& device) const;

 private:
  std::mt19937_64 random_;  // NOLINT(bugprone-random-generator-seed): a report must be repeatable
  runtime::Program program_;
  std::vector<Array> inputs_;
  std::vector<Numbers> expected_;
  int refs_ = 0;
};

}  // namespace pumice::cli
