// The ops of a program that run on the host as it is planned: sizes, arithmetic on them, and
// checks.
#pragma once

#include <span>
#include <string_view>

#include "ops/argument.h"

namespace pumice::runtime {

using HostFunction = Scalar (*)(std::span<const ops::Argument> positional);

// Null if the op is not one of these.
HostFunction find_host_function(std::string_view op);

}  // namespace pumice::runtime
