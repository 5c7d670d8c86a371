// Reads what an exported program takes and returns.
#pragma once

#include <vector>

#include "formats/interface.h"
#include "formats/json.h"

namespace pumice::formats::pt2 {

// `inputs` and `outputs` are the chosen members of the Arguments that the user passes and gets.
// Those with a name become ports, in order, and the others constants.
Interface read_interface(const Json& program, const std::vector<Json>& inputs,
                         const std::vector<Json>& outputs);

}  // namespace pumice::formats::pt2
