// Turns ExecuTorch's calls of operators into a Program's instructions.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "formats/pte_draft.h"

namespace pumice::formats::pte {

// Of PyTorch's number for a dtype.
DType read_dtype(std::int64_t number);

// A Program's name for the op of a kernel call: "add.Tensor" for "aten::add" and "out".
std::string kernel_op(std::string_view name, std::string_view overload);

// The same for a delegate's: "relu" for "aten.relu.default".
std::string delegate_op(std::string_view name);

// Puts in the dtype, layout, device and pin_memory that the out= form of a factory lacks.
void add_tensor_options(const std::string& op, Terms& arguments);

// Adds a call, and gives results of the declared dtypes. `arguments` are in the schema's order, and
// a dtype is PyTorch's number for it, or None if it is to come from the results.
Terms add_call(Draft& draft, std::string op, Terms arguments, std::span<const Declared> results);

}  // namespace pumice::formats::pte
