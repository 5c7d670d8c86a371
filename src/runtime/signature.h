// All that a plan depends on in a call's arguments, as a string of words.
//
// A caller describes its arguments, in order. The words are the key of the plan cache, and on a
// miss they are all that the plan is built from, so the key cannot leave anything out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/buffer.h"
#include "ops/argument.h"

namespace pumice::runtime {

struct Usage {
  bool is_written = false;
  bool is_steady = false;  // as in graph::Input
};

class Signature {
 public:
  using Words = SmallVector<std::int64_t, 96>;
  using IntSpan = std::span<const std::int64_t>;

  // `data` starts at the first element, and ends after the last. `name` is as in graph::Input.
  void tensor(DType dtype, IntSpan sizes, IntSpan strides, const gpu::Span& data, Usage usage,
              std::optional<int> name = std::nullopt);
  // A scalar that kernels take at run time. It is a 0-d tensor of `dtype` unless `is_number`.
  void parameter(const Scalar& value, DType dtype, bool is_number);
  // A scalar whose value is part of the signature.
  void constant(const Scalar& value);
  void text(std::string_view value);
  void none();
  // The next `size` arguments are its elements.
  void list(std::size_t size);

  // Ends the description, by noting which tensors share memory with a written one.
  void finish();

  // Adds the tensors and parameters to a graph, and gives the arguments.
  std::vector<ops::Argument> arguments(graph::Graph& graph) const;

  Words words;
  SmallVector<gpu::Span, 8> buffers;  // one for each input of that graph
  SmallVector<Scalar, 4> parameters;

 private:
  struct TensorNote {
    std::size_t word;
    bool is_written;
  };

  SmallVector<TensorNote, 8> tensors_;
};

}  // namespace pumice::runtime
