// What a reader may bind to a name of the file's.
#pragma once

#include "base/error.h"
#include "runtime/program.h"

namespace pumice::formats {

// Each use of a name copies its term, so a list could double at every step of a short file.
inline runtime::Term nameable(const runtime::Term& term) {
  check(!std::holds_alternative<std::vector<runtime::Term>>(term.held) &&
            !std::holds_alternative<std::string>(term.held),
        Fault::Value, "a list or a string stands where a tensor or a number should");
  return term;
}

}  // namespace pumice::formats
