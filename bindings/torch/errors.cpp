#include "errors.h"

#include <c10/util/Exception.h>
#include <torch/csrc/Exceptions.h>

#include "gpu/interrupt.h"

namespace pumice::aten {

void rethrow(const Error& error) {
  // A signal handler has raised its own exception, such as KeyboardInterrupt.
  if (dynamic_cast<const gpu::Interrupted*>(&error) != nullptr) throw python_error();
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
