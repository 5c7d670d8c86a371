#include "base/salt.h"

#include <random>

namespace pumice {

Hasher salted_hasher() {
  static const Hasher kSalted = [] {
    std::random_device entropy;
    return Hasher() << entropy() << entropy();
  }();
  return kSalted;
}

}  // namespace pumice
