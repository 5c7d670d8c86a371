// A model from a file, with its weights on a device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/host_tensor.h"
#include "formats/interface.h"
#include "runtime/executable.h"

namespace pumice::formats {

struct ModelFile;

// One method of a file. Threads may run it at once. They share its weights, and the buffers that it
// writes, and so do its copies.
class Model {
 public:
  // Reads a .pt2 or a .pte. Throws Fault::Value for a file that is missing or damaged, and
  // Fault::Unsupported with the name of every op that is lacking. Errors start with the path.
  // `tunes` is as in runtime::Program.
  static Model load(const std::filesystem::path& path, gpu::Device& device, bool tunes = false);

  // The file's "forward", or else its first method.
  Model(gpu::Device& device, ModelFile file);

  // The file's methods, and one of them. Another name throws Fault::Value.
  std::vector<std::string> methods() const;
  Model method(std::string_view name) const;

  gpu::Device& device() const { return *device_; }
  const std::string& name() const { return method_->name; }
  const Interface& interface() const { return method_->interface; }
  const std::vector<Port>& inputs() const { return interface().inputs; }
  const std::vector<Port>& outputs() const { return interface().outputs; }
  // How often the program holds each op.
  const std::map<std::string, int>& ops() const { return method_->ops; }
  // Of the file's parameters, buffers and constants, with tied ones counted once.
  std::uint64_t weight_bytes() const;

  // Takes one tensor for each of inputs(), and gives one for each of outputs().
  std::vector<HostArray> run(std::span<const HostTensor> inputs) const;

  // The same for tensors on the device, whose dims must lie in their ports' order. It only queues
  // the work. A number is a Scalar, and each tensor comes back row-major in a buffer of its own.
  runtime::Outcome queue(std::span<const runtime::Input> inputs) const;

  // Runs the model, and says what that launched and, if `timed`, how long each launch took.
  runtime::Report report(std::span<const HostTensor> inputs, bool timed) const;

 private:
  struct Uploaded;
  struct LoadedMethod {
    std::string name;
    Interface interface;
    std::unique_ptr<runtime::Executable> executable;
    std::map<std::string, int> ops{};
    std::vector<runtime::Input> weights{};
  };
  struct LoadedFile {
    std::vector<LoadedMethod> methods;
    std::map<std::string, gpu::BufferPtr> storages;  // by their names in the file
    std::unique_ptr<runtime::Executable> row_major;  // for inputs that come in another order
  };

  Uploaded upload(std::span<const HostTensor> inputs) const;
  std::vector<runtime::Input> with_weights(std::span<const runtime::Input> inputs) const;

  gpu::Device* device_;
  std::shared_ptr<const LoadedFile> file_;
  const LoadedMethod* method_;
};

}  // namespace pumice::formats
