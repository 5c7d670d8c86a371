// Plans a file's methods for made-up GPUs, and checks what comes out.
#pragma once

#include <vector>

#include "chance.h"
#include "formats/model_file.h"
#include "graph/blueprint.h"
#include "runtime/script.h"

namespace pumice::fuzz {

// From the baseline to one with every feature.
const std::vector<gpu::Capabilities>& made_up_gpus();

// The plans of one call, those of its folded constants included. Sizes that are free, and numbers
// that would be read back, are left to chance. Throws as a call would. The script is the method's.
std::vector<graph::Blueprint> plan_call(const formats::ModelFile& file,
                                        const formats::Method& method,
                                        const runtime::Script& script,
                                        const gpu::Capabilities& capabilities, Chance& chance);

// Aborts if a launch reaches outside its buffers, if temporaries that are alive together overlap,
// or if a shader holds the file's text.
void check_blueprint(const graph::Blueprint& blueprint);

}  // namespace pumice::fuzz
