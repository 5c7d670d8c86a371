#include "profiler.h"

#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "allocator.h"
#include "device.h"

namespace pumice::aten {
namespace {

using Mark = torch::profiler::impl::ProfilerVoidEventStub;

class Profiler final : public torch::profiler::impl::ProfilerStubs {
 public:
  bool enabled() const override { return true; }

  void record(c10::DeviceIndex* device, Mark* mark, std::int64_t* host_time) const override {
    if (device != nullptr) *device = torch_device(current_device()).index();
    if (host_time != nullptr) *host_time = c10::getTime();
    synchronize();
    *mark = std::make_shared<std::int64_t>(c10::getTime(/*allow_monotonic=*/true));
  }

  // In microseconds.
  float elapsed(const Mark* start, const Mark* end) const override {
    const auto time = [](const Mark* mark) { return *static_cast<std::int64_t*>(mark->get()); };
    return static_cast<float>(time(end) - time(start)) / 1000;
  }

  // Profiling a program that runs on the CPU must not start Vulkan.
  void synchronize() const override {
    if (has_allocated(current_device())) aten::synchronize(current_device());
  }

  void onEachDevice(std::function<void(int)> visit) const override { visit(current_device()); }
  void mark(const char* /*name*/) const override {}
  void rangePush(const char* /*name*/) const override {}
  void rangePop() const override {}
};

}  // namespace

void register_profiler() { torch::profiler::impl::registerPrivateUse1Methods(new Profiler); }

}  // namespace pumice::aten
