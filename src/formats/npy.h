// NumPy's .npy files. Their content is untrusted.
#pragma once

#include <filesystem>
#include <iosfwd>

#include "formats/host_tensor.h"

namespace pumice::formats::npy {

// Takes any header version, memory order and byte order. Throws Fault::Value for what is damaged,
// and Fault::Type for a dtype that Pumice lacks. It allocates only for data that is there, so the
// stream must be able to seek.
HostArray read(std::istream& in);
// Errors start with the path.
HostArray load(const std::filesystem::path& path);

// Writes what numpy.load reads. Throws Fault::Type for bfloat16, which NumPy lacks.
void write(std::ostream& out, const HostArray& array);

}  // namespace pumice::formats::npy
