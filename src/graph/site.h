// A kernel's body while fusion builds it: a grid, and the nodes that are read across that grid.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace pumice::graph {

// Where each point of a site's grid falls in a flat array.
struct Placement {
  Strides strides;
  std::int64_t offset = 0;

  bool operator==(const Placement&) const = default;
};

// A node's elements, at one placement.
struct Use {
  enum class State : std::uint8_t {
    Loaded,    // read from memory, unless fusion finds better
    Indexed,   // read from memory, by a gather
    Computed,  // from `inputs`, in this kernel
    Result,    // result `result` of this kernel
    Target,    // written, where the indices in `inputs` say
  };

  const Node* node;
  Placement at;
  State state = State::Loaded;
  SmallVector<int, 3> inputs{};
  int result = 0;
  // It decides where a load or a store goes, so it is needed before the kernel has any result.
  bool is_index = false;
};

class Site {
 public:
  struct Store {
    int target;
    int value;
  };

  explicit Site(const Shape& sizes) : sizes(sizes), origins(all_dims(std::ssize(sizes))) {}

  std::int64_t rank() const { return std::ssize(sizes); }

  // Where a point falls in an inner array, given where it falls in an outer one and the modes that
  // lead from the outer to the inner. Splits dims of the grid as needed, and gives nothing if no
  // strides can express it.
  std::optional<Placement> compose(Placement outer, const Modes& modes, std::int64_t offset);

  // Appends dims along which no use moves.
  void extend(const Shape& more, std::int64_t origin);
  void reorder(const Dims& dims);

  // The dims along which a use stands still.
  Dims still_dims(int use) const;
  // Whether a use meets every element of its node, and moves to a new one along all other dims.
  bool covers(int use) const;

  Shape sizes;
  Dims origins;  // as in kernels::Body
  std::vector<Use> uses;
  std::vector<int> values;
  std::vector<Store> stores;

 private:
  void split(std::int64_t dim, std::int64_t inner, Placement& outer);
  bool refine(Placement& outer, const Modes& modes);
};

}  // namespace pumice::graph
