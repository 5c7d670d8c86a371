// Lets measurements on the user's own GPU overrule a planner's cost model.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/launch.h"

namespace pumice::kernels {

// Appends one of a planner's candidates, which are numbered from its favourite.
using Candidates = std::function<void(Launches&, int)>;

class Tuner {
 public:
  virtual ~Tuner() = default;

  // The quickest of `count` candidates, or 0 if they were never timed. The key digests the problem
  // and the candidates.
  virtual int choose(std::uint64_t key, const Launches& launches, int count,
                     const Candidates& candidates) = 0;
};

}  // namespace pumice::kernels
