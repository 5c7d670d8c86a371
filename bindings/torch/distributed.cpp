#include "distributed.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "library.h"
#include "mirror.h"

namespace pumice::aten {
namespace {

// The host's work, and then the copy back to the device, which whoever first sees it end makes.
class StagedWork final : public c10d::Work {
 public:
  StagedWork(c10::intrusive_ptr<Work> host, Mirror mirror)
      : Work(-1, host->retrieveOpType()), host_(std::move(host)), mirror_(std::move(mirror)) {}

  bool isCompleted() override {
    if (!host_->isCompleted()) return false;
    write_back();
    return true;
  }

  bool wait(std::chrono::milliseconds timeout) override {
    if (!host_->wait(timeout)) return false;
    write_back();
    return true;
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    const auto future = host_->getFuture();
    const auto finish = [self = c10::intrusive_ptr<StagedWork>::reclaim_copy(this)](
                            c10::ivalue::Future& done) {
      const c10::IValue value = done.value();
      self->write_back();
      return map_tensors(value, [&](const at::Tensor& x) { return self->mirror_.to_device(x); });
    };
    return future->then(finish, future->elementType());
  }

  std::vector<at::Tensor> result() override {
    std::vector<at::Tensor> tensors = host_->result();
    write_back();
    for (at::Tensor& tensor : tensors) tensor = mirror_.to_device(tensor);
    return tensors;
  }

  bool isSuccess() const override { return host_->isSuccess(); }
  std::exception_ptr exception() const override { return host_->exception(); }
  int sourceRank() const override { return host_->sourceRank(); }
  void abort() override { host_->abort(); }

 private:
  void write_back() {
    std::call_once(written_, [&] { mirror_.write_back(); });
  }

  c10::intrusive_ptr<Work> host_;
  Mirror mirror_;
  std::once_flag written_;
};

void stage(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  std::optional<Mirror> mirror;
  torch::jit::Stack host = torch::jit::pop(*stack, schema.arguments().size());
  for (std::size_t i = 0; i < host.size(); ++i) {
    // Only the names say what these schemas write.
    const bool is_written =
        !schema.arguments()[i].name().starts_with("input") && schema.name() != "c10d::send";
    host[i] = map_tensors(host[i], [&](const at::Tensor& tensor) {
      if (tensor.is_cpu()) return tensor;
      if (!mirror) mirror.emplace(tensor.get_device());
      return mirror->to_host(tensor, is_written);
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &host);
  for (const c10::IValue& result : host) {
    if (result.isCustomClass()) {
      stack->emplace_back(c10::intrusive_ptr<c10d::Work>(
          c10::make_intrusive<StagedWork>(result.toCustomClass<c10d::Work>(), *mirror)));
    } else {
      stack->push_back(
          map_tensors(result, [&](const at::Tensor& x) { return mirror->to_device(x); }));
    }
  }
}

class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

void register_collectives() {
  // PyTorch warns that these replace its own, which would hand gloo a device that it refuses.
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  torch::Library& library = open_library("c10d", c10::DispatchKey::PrivateUse1);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.getNamespace() != "c10d" ||
        !dispatcher.findOp(name)->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1))
      continue;
    library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<&stage>());
  }
}

}  // namespace pumice::aten
