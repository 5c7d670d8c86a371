// A launch's parameter block, declared once for C++ and GLSL.
#pragma once

#include <cstdint>
#include <string>

#include "base/hash.h"
#include "kernels/launch.h"

namespace pumice::kernels {

// A uint in a shader: a literal, or a slot of the parameter block. fmt prints its GLSL.
struct Word {
  std::uint32_t value = 0;  // or the slot
  bool literal = true;

  bool operator==(const Word&) const = default;
};

// Two words, low first: an address, the bits of a scalar, or a divisor and its multiplier.
struct WordPair {
  Word low;
  Word high;
};

std::string format_as(const Word& word);
std::string format_as(const WordPair& pair);
Hasher& operator<<(Hasher& hasher, const Word& word);
Hasher& operator<<(Hasher& hasher, const WordPair& pair);

// Throws Fault::Unsupported unless a count or position fits the 32 bits that kernels give it.
void check_addressable(std::int64_t count, std::int64_t limit = UINT32_MAX);

// Appends words to a launch.
class Words {
 public:
  Words(Launch& launch, bool bake_sizes) : launch_(launch), bake_sizes_(bake_sizes) {}

  // Negative values wrap, so that adding them subtracts.
  Word size(std::int64_t value);
  // For divide() in prelude.glsl.
  WordPair divisor(std::int64_t value);
  WordPair number(const Scalar& value, DType dtype);
  WordPair parameter(int id, DType dtype);
  WordPair address(BufferId buffer, std::uint64_t offset, int texel_element = 0);

 private:
  Word slot(std::uint32_t value);
  int next_slot() const { return static_cast<int>(launch_.words.size()); }

  Launch& launch_;
  bool bake_sizes_;
};

}  // namespace pumice::kernels
