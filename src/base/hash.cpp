#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pumice {

std::uint64_t hash_bytes(const void* data, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

}  // namespace pumice
