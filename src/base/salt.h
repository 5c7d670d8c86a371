// Digests that stand in for what they describe, where a file chooses that.
#pragma once

#include "base/hash.h"

namespace pumice {

// It starts from a secret of this process. Otherwise a file could work out two nodes or kernels of
// one digest, and get the launch of one on the buffers of the other. Never store its digests.
Hasher salted_hasher();

}  // namespace pumice
