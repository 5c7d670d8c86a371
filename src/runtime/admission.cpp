#include "runtime/admission.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/limits.h"
#include "graph/bounds.h"

namespace pumice::runtime {
namespace {

using Names = std::set<std::string_view>;

// Operators multiply these by sizes.
constexpr std::int64_t kMostFactor = 1 << 22;
const Names kFactors{"dilation",       "downscale_factor", "groups", "kernel_size",
                     "output_padding", "padding",          "stride", "upscale_factor"};

// These are values and not sizes, or else Python writes "no end" as the greatest integer.
const Names kUnlimited{"end",   "from", "high", "ignore_index", "low", "shifts",
                       "start", "step", "to"};

struct Range {
  std::int64_t least;
  std::int64_t most;
};

std::optional<Range> range_of(const ops::Schema& schema, const ops::Schema::Parameter& parameter) {
  const auto& [type, name, default_text] = parameter;
  if (type.starts_with("ScalarType")) return Range{0, std::to_underlying(DType::Complex64)};
  if (type.starts_with("MemoryFormat")) {
    return Range{0, std::to_underlying(ops::MemoryFormat::ChannelsLast3d)};
  }
  if (!(type.starts_with("int") || type.starts_with("SymInt")) || kUnlimited.contains(name))
    return {};
  const bool is_factor = kFactors.contains(name) && !schema.name.contains("strided");
  const std::int64_t most = is_factor ? kMostFactor : kMostElements;
  return Range{-most, most};
}

// Of each parameter, found once. An operator that a pass makes is in no registry, and has none.
std::span<const std::optional<Range>> ranges_of(const ops::Operator& op) {
  static const auto kByOperator = [] {
    std::unordered_map<const ops::Operator*, std::vector<std::optional<Range>>> all;
    for (const ops::Operator& each : ops::registry().operators() | std::views::values) {
      auto& ranges = all[&each];
      for (const auto& parameter : each.schema.parameters) {
        ranges.push_back(range_of(each.schema, parameter));
      }
    }
    return all;
  }();
  const auto found = kByOperator.find(&op);
  if (found == kByOperator.end()) return {};
  return found->second;
}

void check_range(const ops::Argument& argument, std::string_view name, Range range) {
  if (const auto* list = std::get_if<std::vector<ops::Argument>>(&argument.held)) {
    for (const ops::Argument& item : *list) check_range(item, name, range);
  } else if (const auto* number = std::get_if<Scalar>(&argument.held)) {
    const std::int64_t value = number->to_int();
    check(range.least <= value && value <= range.most, Fault::Value,
          "{} is {}, outside the limits of {} and {}", name, value, range.least, range.most);
  }
}

}  // namespace

void admit_arguments(const ops::Operator& op, std::span<const ops::Argument> arguments) {
  for (const auto& [parameter, range, argument] :
       std::views::zip(op.schema.parameters, ranges_of(op), arguments)) {
    if (range) check_range(argument, parameter.name, *range);
  }
}

void admit_result(const graph::Value& result) {
  check(result.rank() <= kMostDims, Fault::Value, "its result has {} dims, and the limit is {}",
        result.rank(), kMostDims);
  check_bounds(result);
  // Those of a dim of size 1, or of an empty tensor, are never stepped by. Views could double them.
  const auto is_sane = [](std::int64_t step) { return std::abs(step) <= 2 * kMostElements; };
  check(is_sane(result.layout.offset) && std::ranges::all_of(result.strides(), is_sane),
        Fault::Value, "strides {} at {} pass the limit of {} elements", result.strides(),
        result.layout.offset, kMostElements);
}

}  // namespace pumice::runtime
