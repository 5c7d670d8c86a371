#include "runtime/describe.h"

#include <algorithm>

#include "runtime/overlap.h"

namespace pumice::runtime {
namespace {

Signature::IntSpan span_of(const Ints& values) { return {values.data(), values.size()}; }

// Describes a tensor as a view of the memory that it shares with others. The first of them brings
// that memory in.
void describe_part(const InputValues& values, int position, const Overlap& overlap, Ref ref,
                   Signature& signature) {
  const auto& tensor = std::get<Tensor>(*values[position]);
  check(tensor.dtype == std::get<Tensor>(*values[overlap.first]).dtype, Fault::Unsupported,
        "inputs of different dtypes overlap, and the program writes one of them");
  const std::uint64_t element = size_of(tensor.dtype);
  signature.list(4);
  if (position == overlap.first) {
    const Shape sizes{static_cast<std::int64_t>(overlap.whole.size / element)};
    signature.tensor(tensor.dtype, span_of(sizes), span_of({1}), overlap.whole, {}, ref.id);
  } else {
    signature.constant(overlap.first);
  }
  for (const Ints* numbers : {&tensor.sizes, &tensor.strides}) {
    signature.list(numbers->size());
    for (const std::int64_t number : *numbers) signature.constant(number);
  }
  signature.constant((tensor.data.offset - overlap.whole.offset) / element);
}

std::map<int, Overlap> overlaps_of(const Script& script, const std::vector<Ref>& refs,
                                   const InputValues& values) {
  const auto is_written = [&](Ref ref) -> bool { return script.may_be_written[ref.id]; };
  if (std::ranges::none_of(refs, is_written)) return {};
  std::vector<Extent> extents;
  for (int i = 0; i < std::ssize(refs); ++i) {
    const auto* tensor = std::get_if<Tensor>(values[i]);
    if (tensor != nullptr) extents.push_back({i, tensor->data, is_written(refs[i])});
  }
  return find_overlaps(std::move(extents));
}

}  // namespace

void describe(const Script& script, const std::vector<Ref>& refs, const InputValues& values,
              bool trusts_weights, Signature& signature) {
  const std::map<int, Overlap> overlaps = overlaps_of(script, refs, values);
  for (int i = 0; i < std::ssize(refs); ++i) {
    const int id = refs[i].id;
    if (const auto overlap = overlaps.find(i); overlap != overlaps.end()) {
      describe_part(values, i, overlap->second, refs[i], signature);
    } else if (const auto* tensor = std::get_if<Tensor>(values[i])) {
      signature.tensor(tensor->dtype, span_of(tensor->sizes), span_of(tensor->strides),
                       tensor->data, {.is_steady = is_weight(script, refs[i]) && trusts_weights},
                       id);
    } else if (const auto* scalar = std::get_if<HostScalar>(values[i])) {
      signature.parameter(scalar->value, scalar->dtype, false);
    } else {
      values[i] != nullptr ? signature.constant(std::get<Scalar>(*values[i])) : signature.none();
    }
  }
}

bool is_weight(const Script& script, Ref ref) {
  return ref.id < std::ssize(script.inputs) && script.inputs[ref.id].is_weight;
}

Tensor tensor_in(const gpu::Span& base, DType dtype, const Layout& layout) {
  const std::uint64_t element = size_of(dtype);
  return {dtype,
          layout.sizes,
          layout.strides,
          {base.buffer, base.offset + layout.offset * element,
           (layout.end() - layout.offset) * element}};
}

}  // namespace pumice::runtime
