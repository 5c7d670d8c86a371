#include "errors.h"

#include <c10/util/Exception.h>

namespace pumice::aten {

void rethrow(const Error& error) {
  switch (error.fault()) {
    case Fault::Index:
      C10_THROW_ERROR(IndexError, error.what());
    case Fault::Value:
      C10_THROW_ERROR(ValueError, error.what());
    case Fault::Type:
      C10_THROW_ERROR(TypeError, error.what());
    case Fault::NotImplemented:
    case Fault::Unsupported:
      C10_THROW_ERROR(NotImplementedError, error.what());
    case Fault::OutOfMemory:
      C10_THROW_ERROR(OutOfMemoryError, error.what());
    case Fault::Runtime:
    case Fault::Device:
      break;
  }
  C10_THROW_ERROR(Error, error.what());
}

}  // namespace pumice::aten
