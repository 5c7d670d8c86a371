// How the fuzzer's own checks fail.
#pragma once

#include <fmt/format.h>

#include <cstdlib>

namespace pumice::fuzz {

// An exception would pass for a refusal, so this aborts, and libFuzzer keeps the input.
template <class... Args>
void expect(bool ok, fmt::format_string<const Args&...> format, const Args&... args) {
  if (ok) return;
  fmt::println(stderr, "finding: {}", fmt::format(format, args...));
  std::abort();
}

}  // namespace pumice::fuzz
