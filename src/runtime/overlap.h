// Finds the inputs of a call that share memory with one that it writes.
#pragma once

#include <map>
#include <vector>

#include "gpu/buffer.h"

namespace pumice::runtime {

struct Extent {
  int position;  // among the inputs
  gpu::Span data;
  bool is_written;
};

// Inputs that overlap, directly or through others.
struct Overlap {
  int first;        // the lowest position
  gpu::Span whole;  // the bytes that they cover together
};

// By position. Inputs that are apart, or that overlap with nothing written, are left out.
std::map<int, Overlap> find_overlaps(std::vector<Extent> extents);

}  // namespace pumice::runtime
