#include "kernels/words.h"

#include <bit>

#include "base/error.h"

namespace pumice::kernels {

std::string format_as(const Word& word) {
  return word.literal ? fmt::format("{}u", word.value) : fmt::format("WORD({})", word.value);
}

std::string format_as(const WordPair& pair) {
  return fmt::format("uvec2({}, {})", pair.low, pair.high);
}

Hasher& operator<<(Hasher& hasher, const Word& word) {
  return hasher << (std::uint64_t{word.value} * 2 + (word.literal ? 1 : 0));
}

Hasher& operator<<(Hasher& hasher, const WordPair& pair) { return hasher << pair.low << pair.high; }

void check_addressable(std::int64_t count, std::int64_t limit) {
  check(count <= limit, Fault::Unsupported, "{} elements are past the kernel's limit of {}", count,
        limit);
}

Word Words::slot(std::uint32_t value) {
  launch_.words.push_back(value);
  return {static_cast<std::uint32_t>(next_slot() - 1), false};
}

Word Words::size(std::int64_t value) {
  const auto bits = static_cast<std::uint32_t>(value);
  return bake_sizes_ ? Word{bits} : slot(bits);
}

WordPair Words::divisor(std::int64_t value) {
  // Granlund and Montgomery's multiplier, less its implied top bit.
  const auto divisor = static_cast<std::uint64_t>(value);
  const std::uint64_t multiplier = ((std::bit_ceil(divisor) - divisor) << 32) / divisor + 1;
  return {size(value), size(static_cast<std::int64_t>(multiplier))};
}

WordPair Words::number(const Scalar& value, DType dtype) {
  const std::uint64_t bits = value.bits(dtype);
  const Word low = size(static_cast<std::uint32_t>(bits));
  return {low, size_of(dtype) == 8 ? size(static_cast<std::uint32_t>(bits >> 32)) : Word{}};
}

WordPair Words::parameter(int id, DType dtype) {
  launch_.parameters.push_back({next_slot(), id, dtype});
  return {slot(0), size_of(dtype) == 8 ? slot(0) : Word{}};
}

WordPair Words::address(BufferId buffer, std::uint64_t offset, int texel_element) {
  launch_.addresses.push_back({next_slot(), buffer, offset, texel_element});
  return {slot(0), slot(0)};
}

}  // namespace pumice::kernels
