#include "profiler.h"

#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/orchestration/observer.h>
#include <torch/csrc/profiler/stubs/base.h>

#include "allocator.h"
#include "event.h"

namespace pumice::aten {
namespace {

using Mark = torch::profiler::impl::ProfilerVoidEventStub;

class Profiler final : public torch::profiler::impl::ProfilerStubs {
 public:
  bool enabled() const override { return true; }

  void record(c10::DeviceIndex* device, Mark* mark, std::int64_t* host_time) const override {
    if (device != nullptr) *device = torch_device(current_device()).index();
    if (host_time != nullptr) *host_time = c10::getTime();
    // Profiling a program that runs on the CPU must not start Vulkan.
    *mark = nullptr;
    if (!has_allocated(current_device())) return;
    gpu::time_commands(open_device(current_device()), &torch::profiler::impl::profilerEnabled);
    *mark = std::make_shared<Event>(current_device(), gpu::Mark::Timing::Busy);
  }

  // The microseconds that the GPU spent on the commands between two marks.
  float elapsed(const Mark* start, const Mark* end) const override {
    const auto* first = static_cast<Event*>(start->get());
    const auto* last = static_cast<Event*>(end->get());
    if (first == nullptr || last == nullptr || first->device() != last->device()) return 0;
    return static_cast<float>(last->wait().busy_us - first->wait().busy_us);
  }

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
