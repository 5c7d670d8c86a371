// 64-bit digests, for the keys of caches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "base/shape.h"

namespace pumice {

std::uint64_t hash_bytes(const void* data, std::size_t size, std::uint64_t seed = 0);

// Digests a sequence of integers, enums, strings and lists of integers.
class Hasher {
 public:
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  Hasher& operator<<(T value) {
    const auto word = static_cast<std::uint64_t>(value);
    digest_ = hash_bytes(&word, sizeof word, digest_);
    return *this;
  }

  Hasher& operator<<(std::string_view text) {
    digest_ = hash_bytes(text.data(), text.size(), digest_);
    return *this;
  }

  Hasher& operator<<(const Ints& values) {
    digest_ = hash_bytes(values.data(), values.size() * sizeof(std::int64_t), digest_);
    return *this;
  }

  std::uint64_t digest() const { return digest_; }

 private:
  std::uint64_t digest_ = 0;
};

}  // namespace pumice
