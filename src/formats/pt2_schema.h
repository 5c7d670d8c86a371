// The small records of torch.export's schema, in our terms.
#pragma once

#include <optional>

#include "base/dtype.h"
#include "formats/interface.h"
#include "formats/json.h"

namespace pumice::formats::pt2 {

// Of a ScalarType. Throws Fault::Unsupported for one that we lack.
DType read_dtype(const Json& number);

// Of a Layout. Throws Fault::Unsupported for any but the strided one.
void check_strided(const Json& number);

// These take the chosen member of an Argument, and give nothing for its other kinds.
// The name of a tensor or a symbolic number.
std::optional<std::string_view> read_name(const Json& argument);
// None, a number or a string.
std::optional<Tree::Literal> read_literal(const Json& argument);

}  // namespace pumice::formats::pt2
