#include "base/error.h"

namespace pumice {

void throw_error(Fault fault, fmt::string_view format, fmt::format_args args) {
  throw Error(fault, fmt::vformat(format, args));
}

}  // namespace pumice
