// The elements of an array that tensors of indices pick, and reading and writing them.
//
// A bad index reads element 0 and writes nothing, and the next synchronisation raises it.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace pumice::graph {

// A selection, in which the dims of a list of picks stand in for the indexed dims of the array.
struct Places {
  // x[:, i, :, j] for ascending `dims`. The indices broadcast to the list, which starts at `first`.
  static Places across(const Shape& array, const Dims& dims, Values indices, std::int64_t first,
                       bool wraps);
  // As in torch.gather: the index has the array's rank, and may vary along every dim.
  static Places along(std::int64_t dim, const Value& index);

  // Where zero indices would lead in an array, and how indices step from there.
  Layout start(const Value& array) const;
  Gather steps(const Value& array) const;

  // The dims of the selection that belong to the list.
  Dims list() const;

  Dims dims;
  Values indices;  // one for each of `dims`, with the selection's sizes
  Shape sizes;
  std::int64_t first;
  std::int64_t list_rank;
  bool wraps;  // whether a negative index counts from the end
};

// The selection, contiguous.
Value take_at(const Value& x, const Places& places);

// `x` with these values in the selection. Of several for one place, any may win. Where the result
// is written back to `x`, no other element is touched.
Value put_at(const Value& x, const Places& places, const Value& values);

// The same for values of any part of `x`, which `region` views.
Value put_in(const Value& x, const std::function<Layout(const Value&)>& region,
             const Value& values);

}  // namespace pumice::graph
