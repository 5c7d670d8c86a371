// What in-place and out= forms add to an operator, in eager mode and in programs alike.
#pragma once

#include <span>

#include "ops/registry.h"

namespace pumice::runtime {

// With no `dtype` given, an operator computes in that of the tensor it writes.
void adopt_dtype(const ops::Operator& op, std::span<ops::Argument> arguments, DType target);

void check_result_dtype(const ops::Operator& op, DType result, DType target);

// Refuses a target of another dtype or other sizes.
void write_result(const ops::Operator& op, const graph::Value& target, const graph::Value& result);

}  // namespace pumice::runtime
