// What operators need to serve complex64.
#pragma once

#include <functional>

#include "ops/registry.h"

namespace pumice::ops {

// Makes an operator throw Fault::Unsupported for a complex argument, unless it is known to serve
// one.
void guard_against_complex(Operator& op);

// Whether it views complex numbers as their parts, or the reverse. A node has one dtype, so its
// lowering makes a copy.
bool is_retyping_view(const Operator& op);

// A linear function of real values, applied to a value that may be complex.
Value by_parts(const Value& x, const std::function<Value(const Value&)>& linear);

// graph::matmul for complex factors.
Value complex_matmul(const Value& a, const Value& b);

// A real value stays as it is.
Value conjugated(const Value& x);

}  // namespace pumice::ops
