// pumice._runtime: what Python can ask of libpumice without PyTorch.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/stats.h"
#include "gpu/device.h"
#include "gpu/fast_paths.h"
#include "gpu/interrupt.h"
#include "model.h"
#include "ops/registry.h"

namespace nb = nanobind;

namespace pumice {
namespace {

gpu::DeviceInfo device_info(int index) {
  gpu::Device::get(index);  // says why, if there is no such device
  return gpu::devices()[index];
}

// Python runs signal handlers only on this thread.
unsigned long main_thread = 0;

// If so, its exception stays set while the wait unwinds.
bool has_signal_handler_raised() {
  if (PyThread_get_thread_ident() != main_thread) return false;
  const nb::gil_scoped_acquire locked;
  return PyErr_CheckSignals() != 0;
}

void watch_for_signals() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  gpu::watch_for_interrupts(has_signal_handler_raised);
}

nb::dict counters() {
  const Stats& now = stats();
  nb::dict result;
  result["dispatches"] = now.dispatches.load();
  result["barriers"] = now.barriers.load();
  result["submits"] = now.submits.load();
  result["shader_compiles"] = now.shader_compiles.load();
  result["plans"] = now.plans.load();
  result["cpu_fallbacks"] = now.cpu_fallbacks.load();
  return result;
}

std::vector<std::string> features(int index) { return gpu::fast_paths_of(gpu::Device::get(index)); }

}  // namespace
}  // namespace pumice

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_runtime, module) {
  using pumice::gpu::DeviceInfo;
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("driver", &DeviceInfo::driver)
      .def_ro("software", &DeviceInfo::software)
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes);

  // Daemon threads rightly hold models past the end.
  nb::set_leak_warnings(false);
  pumice::watch_for_signals();
  pumice::python::bind_model(module);
  module.def("device_count", [] { return pumice::gpu::devices().size(); });
  module.def("device_info", &pumice::device_info);
  module.def("features", &pumice::features);
  module.def("schemas", [] {
    nb::list schemas;
    for (const auto& [name, op] : pumice::ops::registry().operators())
      schemas.append(op.schema.text);
    return schemas;
  });
  module.def("stats", &pumice::counters);
  // Kept here because _torch cannot even be loaded beside another release.
  module.attr("TORCH_VERSION") = PUMICE_TORCH_VERSION;
}
