// Turns libpumice's errors into PyTorch's, which reach Python with the right exception type.
#pragma once

#include "base/error.h"

namespace pumice::aten {

[[noreturn]] void rethrow(const Error& error);

// Calls `body`. Every call from PyTorch into libpumice passes through here.
template <class Body>
decltype(auto) translate_errors(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    rethrow(error);
  }
}

}  // namespace pumice::aten
