#include "device.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "allocator.h"
#include "errors.h"
#include "event.h"
#include "generator.h"
#include "tensor.h"

namespace pumice::aten {
namespace {

thread_local int current = 0;

c10::DeviceIndex device_count() noexcept {
  try {
    return static_cast<c10::DeviceIndex>(gpu::devices().size());
  } catch (const Error&) {
    return 0;  // the first use of a device reports the cause
  }
}

// Every torch stream on a device is that device's one stream.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override { return device_count(); }

  c10::Device getDevice() const override { return torch_device(current); }
  void setDevice(c10::Device device) const override {
    if (device.has_index() && device.index() != current) open_device(device.index());
    uncheckedSetDevice(device);
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current = resolve_device(device.index());
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  void synchronizeDevice(c10::DeviceIndex device) const override { synchronize(device); }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, torch_device(resolve_device(device.index())));
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    return getStream(device);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getStream(device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  void synchronizeStream(const c10::Stream& stream) const override {
    synchronize(stream.device_index());
  }
  bool queryStream(const c10::Stream& stream) const override {
    return Event(stream.device_index(), gpu::Mark::Timing::None).is_done();
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex device,
              c10::EventFlag flag) const override {
    using enum gpu::Mark::Timing;
    auto* recorded =
        new Event(stream.device_index(), flag == c10::EventFlag::PYTORCH_DEFAULT ? None : Clock);
    destroyEvent(std::exchange(*event, recorded), device);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  // Work on a device is in order, and copies between devices pass through the host.
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) static_cast<Event*>(event)->wait();
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || static_cast<Event*>(event)->is_done();
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    return (static_cast<Event*>(end)->wait().clock_us -
            static_cast<Event*>(start)->wait().clock_us) /
           1000;
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex device) const override { return has_allocated(device); }

  c10::DeviceIndex deviceCount() const override { return device_count(); }
  c10::DeviceIndex getCurrentDevice() const override { return guard_.getDevice().index(); }
  void setCurrentDevice(c10::DeviceIndex device) const override {
    guard_.setDevice(torch_device(device));
  }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    return guard_.exchangeDevice(torch_device(device)).index();
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return default_generator(resolve_device(device));
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return make_generator(resolve_device(device));
  }

  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(storage, bytes);
  }

 private:
  Guard guard_;
};

}  // namespace

int current_device() { return current; }

gpu::Device& open_device(int index) {
  return translate_errors(
      [&]() -> gpu::Device& { return gpu::Device::get(resolve_device(index)); });
}

void synchronize(int device) {
  translate_errors([&] { open_device(device).stream().synchronize(); });
}

void register_device() {
  // Never freed: tensors and autograd's threads outlive static destructors.
  c10::impl::registerDeviceGuard(kDeviceType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::SetAllocator(kDeviceType, &device_allocator());
}

}  // namespace pumice::aten
