// Plans each distinct kernel of a graph once. A model's layers differ only in their buffers, so
// most of its launches are copies.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>

#include "base/hash.h"
#include "kernels/launch.h"

namespace pumice::graph {

class Repeats {
 public:
  explicit Repeats(kernels::Launches& launches) : launches_(launches) {}

  // Appends the launches of a kernel. `plan` must decide them from the bodies and from what `kind`
  // has digested, and is called only if no earlier kernel was the same in those.
  void add(Hasher kind, std::span<const kernels::Body> inputs,
           std::span<const kernels::Body> outputs, const std::function<void()>& plan);

 private:
  using Buffers = SmallVector<kernels::BufferId, 12>;

  struct Original {
    Buffers buffers;  // those of its bodies, and then its scratch
    std::size_t first_launch;
    std::size_t end_launch;
  };

  void repeat(const Original& original, Buffers buffers);

  kernels::Launches& launches_;
  std::unordered_map<std::uint64_t, Original> originals_;
};

}  // namespace pumice::graph
