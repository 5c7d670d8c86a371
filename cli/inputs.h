// Turns the command line's files and shapes into a model and its inputs.
#pragma once

#include <filesystem>
#include <vector>

#include "commands.h"
#include "formats/model.h"

namespace pumice::cli {

struct Inputs {
  std::vector<formats::HostArray> arrays;    // one for each of the model's inputs
  std::vector<std::filesystem::path> files;  // all that were read, the model's too

  std::vector<formats::HostTensor> views() const;
};

formats::Model load_model(const Options& options, gpu::Device& device, bool tunes = false);

// Needs a file for every input.
Inputs read_inputs(const formats::Model& model, const Options& options);

// Makes up the inputs that have no file. Each has the sizes of its --shape, or else those that it
// shares with the inputs given, or else those that it was traced with.
Inputs read_or_make_up_inputs(const formats::Model& model, const Options& options);

}  // namespace pumice::cli
