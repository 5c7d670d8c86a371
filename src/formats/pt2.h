// Reads the archive that torch.export.save writes. Nothing in it is unpickled.
#pragma once

#include <set>
#include <string>

#include "formats/archive.h"
#include "formats/model_file.h"

namespace pumice::formats::pt2 {

// Throws Fault::Value for a damaged file, and Fault::Unsupported for what we lack, with the name of
// every op that is lacking.
ModelFile read(const Archive& archive);

std::set<std::string> lacking_ops(const Archive& archive);

}  // namespace pumice::formats::pt2
