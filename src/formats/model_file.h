// A model as a reader gives it, whatever the file's format.
#pragma once

#include <string>
#include <vector>

#include "base/layout.h"
#include "formats/interface.h"
#include "runtime/program.h"

namespace pumice::formats {

struct ModelFile {
  // A parameter, a buffer or a constant. It lies within its storage.
  struct Weight {
    DType dtype;
    Layout layout;
    std::string storage;  // an entry of the archive; tied weights name the same one
  };

  Interface interface;
  std::vector<Weight> weights;
  // It takes the interface's inputs and then the weights, and returns the interface's outputs.
  runtime::Program program;
};

}  // namespace pumice::formats
