// A model from a file, with its weights on a device.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/host_tensor.h"
#include "formats/interface.h"
#include "runtime/executable.h"

namespace pumice::formats {

struct ModelFile;
class Archive;

// Threads may run one model at once. They share its weights, and the buffers that it writes.
class Model {
 public:
  // Reads a .pt2. Throws Fault::Value for a file that is missing or damaged, and
  // Fault::Unsupported with the name of every op that is lacking. Errors start with the path.
  static Model load(const std::filesystem::path& path, gpu::Device& device);

  Model(Model&&) = default;

  gpu::Device& device() const { return *device_; }
  const Interface& interface() const { return interface_; }
  const std::vector<Port>& inputs() const { return interface_.inputs; }
  const std::vector<Port>& outputs() const { return interface_.outputs; }
  // How often the program holds each op.
  const std::map<std::string, int>& ops() const { return ops_; }
  // Of parameters, buffers and constants, with tied ones counted once.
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

  Model(gpu::Device& device, const Archive& archive, ModelFile file);

  Uploaded upload(std::span<const HostTensor> inputs) const;
  std::vector<runtime::Input> with_weights(std::span<const runtime::Input> inputs) const;

  gpu::Device* device_;
  Interface interface_;
  std::map<std::string, int> ops_;
  std::unique_ptr<runtime::Executable> executable_;
  std::map<std::string, gpu::BufferPtr> storages_;  // by their names in the file
  std::vector<runtime::Input> weights_;
};

}  // namespace pumice::formats
