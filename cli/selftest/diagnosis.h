// Runs the checks, and finds the fast paths to blame for any that fail.
#pragma once

#include "round.h"

namespace pumice::cli {

struct Diagnosis {
  Round first;  // with every path
  gpu::FastPaths blamed;
  Round last;  // without those
};

// Throws if the device opens neither with its fast paths nor without.
Diagnosis diagnose(const std::string& device, const Checks& checks);

}  // namespace pumice::cli
