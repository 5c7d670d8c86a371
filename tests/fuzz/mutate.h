// Mutations that keep a file's outer layers whole, so that they reach what lies within.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chance.h"

namespace pumice::fuzz {

// Changes the JSON in a .pt2, and zips it again. Empty if the file is too damaged for that.
std::optional<std::string> mutate_archive(std::string_view file, Chance& chance);

// Changes the fields of the flatbuffers in a .pte or a .ptd, in place.
void mutate_flatbuffers(std::string& file, Chance& chance);

}  // namespace pumice::fuzz
