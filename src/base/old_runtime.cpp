// The three functions that today's GCC calls and the libstdc++ of GCC 12 lacks. With them here, a
// wheel runs on Debian 12 and Ubuntu 22.04 as they come. It cannot carry a newer libstdc++, since
// PyTorch has loaded the system's by then.
#include <exception>
#include <ios>
#include <string>

#if defined(__GLIBCXX__) && defined(__ELF__)

#include <cxxabi.h>

// NOLINTBEGIN(bugprone-*, cert-*, readability-identifier-naming): the runtime's own names
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

template void std::string::_M_replace_cold(char*, size_type, const char*, size_type, size_type);

namespace std {
// <iostream> only names this, to ask for a library that sets up the standard streams as it loads.
void ios_base_library_init() {}
}  // namespace std

namespace {
const std::ios_base::Init kStandardStreams;
}  // namespace
// NOLINTEND(bugprone-*, cert-*, readability-identifier-naming)

#endif
