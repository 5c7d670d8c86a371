// What a program may give an operator, and get from one. A file's numbers are held to these limits
// first, so that an operator's arithmetic on sizes cannot overflow.
#pragma once

#include <span>

#include "ops/registry.h"

namespace pumice::runtime {

// Throws Fault::Value for an integer past its limit, or a dtype or a format that does not exist.
void admit_arguments(const ops::Operator& op, std::span<const ops::Argument> arguments);

// Throws for too many dims or elements. A view is no node, so the graph has not checked it.
void admit_result(const graph::Value& result);

}  // namespace pumice::runtime
