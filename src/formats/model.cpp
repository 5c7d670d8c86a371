#include "formats/model.h"

#include <cstring>
#include <mutex>

#include "base/error.h"
#include "formats/pt2.h"

namespace pumice::formats {
namespace {

gpu::BufferPtr upload_entry(gpu::Device& device, const Archive& archive, const std::string& name) {
  gpu::BufferPtr buffer = device.allocate(archive.size(name));
  archive.read(name, [&](std::uint64_t offset, std::span<const std::byte> piece) {
    device.stream().upload({buffer.get(), offset, piece.size()}, piece.data());
  });
  return buffer;
}

runtime::Tensor tensor_in(gpu::Buffer* buffer, DType dtype, const Layout& layout) {
  if (layout.numel() == 0) return {dtype, layout.sizes, layout.strides, {}};
  const std::uint64_t element = size_of(dtype);
  return {dtype,
          layout.sizes,
          layout.strides,
          {buffer, layout.offset * element, (layout.end() - layout.offset) * element}};
}

Layout layout_of(const HostTensor& tensor) {
  return tensor.strides.empty() ? Layout::contiguous(tensor.sizes)
                                : Layout{tensor.sizes, tensor.strides};
}

void check_well_formed(const HostTensor& tensor, const Port& port) {
  try {
    check_sizes(tensor.sizes);
    check(tensor.strides.empty() || tensor.strides.size() == tensor.sizes.size(), Fault::Value,
          "its shape {} and strides {} differ in length", tensor.sizes, tensor.strides);
    check(tensor.data != nullptr || numel(tensor.sizes) == 0, Fault::Value, "its data is null");
  } catch (const Error& error) {
    fail(error.fault(), "input '{}': {}", port.name, error.what());
  }
}

// Zero unless the tensor is one number, which the check of inputs then reports.
Scalar to_number(const HostTensor& tensor) {
  if (!tensor.sizes.empty()) return 0;
  const auto read = [&](auto value) {
    std::memcpy(&value, tensor.data, sizeof value);
    return value;
  };
  if (tensor.dtype == DType::Bool) return read(std::uint8_t{}) != 0;
  if (tensor.dtype == DType::Float64) return read(0.0);
  return tensor.dtype == DType::Int64 ? read(std::int64_t{}) : 0;
}

HostArray from_number(const Scalar& number) {
  HostArray array(number.dtype(), {});
  const std::uint64_t bits = number.bits(number.dtype());
  std::memcpy(array.data.get(), &bits, array.bytes());
  return array;
}

void upload_tensor(gpu::Stream& stream, const runtime::Tensor& to, const HostTensor& from) {
  const Layout target{to.sizes, to.strides};
  const Layout source = layout_of(from);
  if (source.permuted(target.order()).is_contiguous()) return stream.upload(to.data, from.data);
  const HostArray packed(from.dtype, from.sizes);
  copy_elements(from.dtype, packed.data.get(), target, from.data, source);
  stream.upload(to.data, packed.data.get());
}

// A device has one record of bad indices, so calls take turns, or one could get another's error.
std::mutex& turn_on(const gpu::Device& device) {
  static std::vector<std::mutex> turns(gpu::devices().size());
  return turns[device.index()];
}

}  // namespace

struct Model::Uploaded {
  std::vector<runtime::Input> inputs;
  std::vector<gpu::BufferPtr> buffers;  // null for a number or an empty tensor
};

Model Model::load(const std::filesystem::path& path, gpu::Device& device) {
  try {
    const Archive archive(path);
    return {device, archive, pt2::read(archive)};
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", path.string(), error.what());
  }
}

Model::Model(gpu::Device& device, const Archive& archive, ModelFile file)
    : device_(&device),
      interface_(std::move(file.interface)),
      executable_(std::make_unique<runtime::Executable>(device, file.program)) {
  for (const runtime::Instruction& instruction : file.program.instructions) ++ops_[instruction.op];
  for (int i = 0; Port& input : interface_.inputs) input.is_written = executable_->writes(i++);
  for (const ModelFile::Weight& weight : file.weights) {
    const std::string& name = weight.storage;
    if (weight.layout.numel() > 0 && !storages_.contains(name)) {
      storages_[name] = upload_entry(device, archive, name);
    }
    gpu::Buffer* storage = storages_.contains(name) ? storages_[name].get() : nullptr;
    weights_.emplace_back(tensor_in(storage, weight.dtype, weight.layout));
  }
}

std::uint64_t Model::weight_bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, storage] : storages_) total += storage->size;
  return total;
}

Model::Uploaded Model::upload(std::span<const HostTensor> inputs) const {
  interface_.check_count(inputs.size());
  std::vector<Given> given;
  for (const HostTensor& input : inputs) {
    check_well_formed(input, interface_.inputs[given.size()]);
    given.push_back({input.dtype, input.sizes, to_number(input).to_int()});
  }
  interface_.check_inputs(given);

  Uploaded uploaded;
  for (const HostTensor& input : inputs) {
    const Port& port = interface_.inputs[uploaded.inputs.size()];
    gpu::BufferPtr& buffer = uploaded.buffers.emplace_back();
    if (port.number) {
      uploaded.inputs.emplace_back(to_number(input));
    } else {
      if (const std::int64_t count = numel(input.sizes); count > 0) {
        buffer = device_->allocate(count * size_of(input.dtype));
      }
      const auto tensor =
          tensor_in(buffer.get(), input.dtype, Layout::dense(input.sizes, port.order));
      if (buffer) upload_tensor(device_->stream(), tensor, input);
      uploaded.inputs.emplace_back(tensor);
    }
  }
  return uploaded;
}

std::vector<runtime::Input> Model::with_weights(std::span<const runtime::Input> inputs) const {
  std::vector<runtime::Input> all;
  all.reserve(inputs.size() + weights_.size());
  all.insert(all.end(), inputs.begin(), inputs.end());
  all.insert(all.end(), weights_.begin(), weights_.end());
  return all;
}

std::vector<HostArray> Model::run(std::span<const HostTensor> inputs) const {
  const gpu::Stream::Hold one_submit(device_->stream());
  const Uploaded uploaded = upload(inputs);
  const std::scoped_lock turn(turn_on(*device_));
  const runtime::Outcome outcome = executable_->run(with_weights(uploaded.inputs));

  std::vector<gpu::Download> downloads;
  const auto fetch = [&](DType dtype, const Shape& sizes, gpu::Buffer* buffer) {
    HostArray array(dtype, sizes);
    downloads.push_back({array.data.get(), {buffer, 0, array.bytes()}});
    return array;
  };
  std::vector<HostArray> results;
  for (const runtime::Outcome::Output& output : outcome.outputs) {
    if (const auto* view = std::get_if<runtime::Outcome::View>(&output)) {
      results.push_back(fetch(view->dtype, view->layout.sizes, outcome.buffers[view->index].get()));
    } else {
      const auto* number = std::get_if<Scalar>(&output);
      check(number != nullptr, "output '{}' has no value", outputs()[results.size()].name);
      results.push_back(from_number(*number));
    }
  }
  std::map<std::size_t, HostArray> written;  // by input
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_writable && interface_.inputs[i].is_written && uploaded.buffers[i]) {
      written.emplace(i, fetch(inputs[i].dtype, inputs[i].sizes, uploaded.buffers[i].get()));
    }
  }
  device_->stream().download(downloads);
  for (const auto& [i, array] : written) {
    copy_elements(array.dtype, const_cast<void*>(inputs[i].data), layout_of(inputs[i]),
                  array.data.get(), Layout::dense(array.sizes, interface_.inputs[i].order));
  }
  return results;
}

runtime::Outcome Model::queue(std::span<const runtime::Input> inputs) const {
  static const Shape kNoSizes;
  interface_.check_count(inputs.size());
  std::vector<Given> given;
  for (const runtime::Input& input : inputs) {
    const Port& port = interface_.inputs[given.size()];
    const auto* tensor = std::get_if<runtime::Tensor>(&input);
    const auto* number = std::get_if<Scalar>(&input);
    check(port.number ? number != nullptr : tensor != nullptr, Fault::Type,
          "input '{}': expected {}", port.name,
          port.number ? "a number" : "a tensor on the device");
    given.push_back(port.number ? Given{number->dtype(), kNoSizes, number->to_int()}
                                : Given{tensor->dtype, tensor->sizes});
  }
  interface_.check_inputs(given);
  return executable_->run(with_weights(inputs));
}

runtime::Report Model::report(std::span<const HostTensor> inputs, bool timed) const {
  return executable_->report(with_weights(upload(inputs).inputs), timed);
}

}  // namespace pumice::formats
