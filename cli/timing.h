// Times calls of a model, from host memory to host memory, in microseconds.
#pragma once

#include <span>
#include <vector>

#include "commands.h"
#include "formats/model.h"

namespace pumice::cli {

using Views = std::span<const formats::HostTensor>;

double time_call(const formats::Model& model, Views inputs);

// After a warm-up, and for as long as the options say. Ascending.
std::vector<double> time_calls(const formats::Model& model, Views inputs, const Options& options);

// Of ascending values.
double quantile(const std::vector<double>& values, double fraction);

}  // namespace pumice::cli
