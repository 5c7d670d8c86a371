// Reads the programs that ExecuTorch writes.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "formats/mapped_file.h"
#include "formats/model_file.h"

namespace pumice::formats::pte {

// Whether the bytes start as a .pte or a .ptd does.
bool is_executorch(Bytes bytes);

// Each method becomes one program, of its kernel calls and its Vulkan delegates. Weights that the
// file lacks come from the .ptd files beside `path`. Throws Fault::Value for a damaged file, and
// Fault::Unsupported for what we lack, with the name of every op that is lacking.
ModelFile read(const MappedFile& file, const std::filesystem::path& path);

// Gives the bytes that a program holds under a key, or throws.
using NamedData = std::function<Storage(const std::string& key)>;

// One Vulkan delegate by itself, as a method.
ModelFile read_delegate(Bytes blob, const NamedData& named_data);

}  // namespace pumice::formats::pte
