// Merges linear layers that read one input, such as attention's queries, keys and values.
#pragma once

#include <vector>

#include "runtime/script.h"

namespace pumice::runtime {

// Each group becomes one product with the joined weights, which folding then joins only once.
// `is_written` is by Ref.
void merge_siblings(Script& script, const std::vector<bool>& is_written);

}  // namespace pumice::runtime
