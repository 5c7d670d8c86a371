// The one exception type of libpumice, and the checks that throw it.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace pumice {

// What went wrong. Bindings turn each into the exception that PyTorch's CPU op raises.
enum class Fault : std::uint8_t {
  Runtime,
  Index,
  Value,
  Type,
  NotImplemented,  // PyTorch refuses this too, on every device
  Unsupported,     // valid, but beyond Pumice or this GPU: eager mode gives it to the CPU
  OutOfMemory,
  Device,  // no driver, no such device, or a lost one
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

[[noreturn]] void throw_error(Fault fault, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_error(fault, format.get(), fmt::make_format_args(args...));
}

template <class... Args>
void check(bool ok, Fault fault, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!ok) [[unlikely]] {
    fail(fault, format, args...);
  }
}

template <class... Args>
void check(bool ok, fmt::format_string<const Args&...> format, const Args&... args) {
  check(ok, Fault::Runtime, format, args...);
}

}  // namespace pumice
