// pumice._torch: registers the device with PyTorch when asked to, and never at load.
#include <nanobind/nanobind.h>
#include <torch/csrc/Generator.h>

#include "attention.h"
#include "autocast.h"
#include "compiled.h"
#include "copy.h"
#include "device.h"
#include "distributed.h"
#include "errors.h"
#include "fallback.h"
#include "foreach.h"
#include "generator.h"
#include "library.h"
#include "operators.h"
#include "own_operators.h"
#include "profiler.h"
#include "storage_ops.h"

namespace pumice::aten {
namespace {

void register_backend() {
  register_device();
  torch::Library& library = open_library("aten", c10::DispatchKey::PrivateUse1);
  register_storage_ops(library);
  register_copies(library);
  translate_errors([] {
    register_operators("aten");
    register_operators("pumice");
  });
  register_attention(library);
  register_foreach(library);
  register_optimizers(library);
  register_fallback();
  register_collectives();
  register_autocast();
  register_profiler();
}

}  // namespace
}  // namespace pumice::aten

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_torch, module) {
  using namespace pumice::aten;
  module.def("define_own_operators", [] { translate_errors(define_own_operators); });
  module.def("register_backend", &register_backend);
  module.def("default_generator", [](int device) {
    return nanobind::steal(THPGenerator_Wrap(default_generator(device)));
  });
  module.def("seed_default_generators", &pumice::runtime::seed_default_random_states);
  bind_compiled(module);
}
