#include "formats/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "formats/pt2.h"
#include "formats/pte.h"
#include "runtime/describe.h"

namespace pumice::formats {
namespace {

gpu::BufferPtr upload_storage(gpu::Device& device, const Storage& storage) {
  gpu::BufferPtr buffer = device.allocate(storage.size);
  const Sink upload = [&](std::uint64_t offset, Bytes piece) {
    device.stream().upload({buffer.get(), offset, piece.size()}, piece.data());
  };
  if (storage.read) {
    storage.read(upload);
    return buffer;
  }
  const std::vector<std::byte> zeros(std::min(storage.size, kPieceBytes));
  for (std::uint64_t done = 0; done < storage.size; done += zeros.size()) {
    upload(done, Bytes(zeros).first(std::min(zeros.size(), storage.size - done)));
  }
  return buffer;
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

// Null if the tensor is empty. `row_major` gives its one input's elements in that order.
gpu::BufferPtr upload_tensor(gpu::Device& device, runtime::Executable& row_major,
                             const HostTensor& tensor, const Dims& order) {
  // The host transposes fewer than these in about the time of a submission.
  constexpr std::int64_t kLeastForGpu = 1 << 14;
  const Layout source = layout_of(tensor).permuted(order);
  if (source.numel() == 0) return nullptr;
  gpu::BufferPtr buffer = device.allocate(source.numel() * size_of(tensor.dtype));
  const gpu::Span whole{buffer.get(), 0, buffer->size};
  const bool has_no_gaps = source.permuted(source.order()).is_contiguous();
  if (source.is_contiguous() || (has_no_gaps && source.numel() >= kLeastForGpu)) {
    device.stream().upload(whole, tensor.data);
    if (source.is_contiguous()) return buffer;
    const runtime::Input input = runtime::tensor_in(whole, tensor.dtype, source);
    return std::move(row_major.run({&input, 1}).buffers[0]);
  }
  const HostArray packed(tensor.dtype, source.sizes);
  copy_elements(tensor.dtype, packed.data.get(), Layout::contiguous(source.sizes), tensor.data,
                source);
  device.stream().upload(whole, packed.data.get());
  return buffer;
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

Model Model::load(const std::filesystem::path& path, gpu::Device& device, bool tunes) {
  const auto loaded = [&](ModelFile file) {
    for (Method& method : file.methods) method.program.tunes = tunes;
    return Model(device, std::move(file));
  };
  try {
    if (const MappedFile file(path); pte::is_executorch(file.bytes())) {
      return loaded(pte::read(file, path));
    }
    const Archive archive(path);
    return loaded(pt2::read(archive));
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", path.string(), error.what());
  }
}

Model::Model(gpu::Device& device, ModelFile file) : device_(&device) {
  const auto loaded = std::make_shared<LoadedFile>();
  loaded->row_major = std::make_unique<runtime::Executable>(
      device, runtime::Program{.inputs = {{"input"}}, .outputs = {{{runtime::Ref{0}}}}});
  for (Method& source : file.methods) {
    LoadedMethod& method = loaded->methods.emplace_back(
        LoadedMethod{source.name, std::move(source.interface),
                     std::make_unique<runtime::Executable>(device, source.program)});
    for (const runtime::Instruction& step : source.program.instructions) ++method.ops[step.op];
    for (int i = 0; Port& input : method.interface.inputs) {
      input.is_written = method.executable->writes(i++);
    }
    for (const auto& [dtype, layout, name] : source.weights) {
      gpu::BufferPtr& storage = loaded->storages[name];
      if (!storage && layout.numel() > 0) storage = upload_storage(device, file.storages.at(name));
      // State marks a language model, whose weights are too large to hold twice.
      const std::size_t input = method.interface.inputs.size() + method.weights.size();
      if (method.executable->writes(static_cast<int>(input))) method.executable->stop_packing();
      method.weights.emplace_back(runtime::tensor_in({storage.get()}, dtype, layout));
    }
  }
  const auto forward = std::ranges::find(loaded->methods, "forward", &LoadedMethod::name);
  method_ = forward != loaded->methods.end() ? &*forward : &loaded->methods.front();
  file_ = loaded;
}

std::vector<std::string> Model::methods() const {
  std::vector<std::string> names;
  for (const LoadedMethod& method : file_->methods) names.push_back(method.name);
  return names;
}

Model Model::method(std::string_view name) const {
  const auto found = std::ranges::find(file_->methods, name, &LoadedMethod::name);
  check(found != file_->methods.end(), Fault::Value, "the file has no method '{}', only {}", name,
        fmt::to_string(fmt::join(methods(), ", ")));
  Model other = *this;
  other.method_ = &*found;
  return other;
}

std::uint64_t Model::weight_bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, storage] : file_->storages) total += storage ? storage->size : 0;
  return total;
}

Model::Uploaded Model::upload(std::span<const HostTensor> inputs) const {
  interface().check_count(inputs.size());
  std::vector<Given> given;
  for (const HostTensor& input : inputs) {
    check_well_formed(input, interface().inputs[given.size()]);
    given.push_back({input.dtype, input.sizes, to_number(input).to_int()});
  }
  interface().check_inputs(given);

  Uploaded uploaded;
  for (const HostTensor& input : inputs) {
    const Port& port = interface().inputs[uploaded.inputs.size()];
    gpu::BufferPtr& buffer = uploaded.buffers.emplace_back();
    if (port.number) {
      uploaded.inputs.emplace_back(to_number(input));
    } else {
      buffer = upload_tensor(*device_, *file_->row_major, input, port.order);
      uploaded.inputs.emplace_back(
          runtime::tensor_in({buffer.get()}, input.dtype, Layout::dense(input.sizes, port.order)));
    }
  }
  return uploaded;
}

std::vector<runtime::Input> Model::with_weights(std::span<const runtime::Input> inputs) const {
  std::vector<runtime::Input> all;
  all.reserve(inputs.size() + method_->weights.size());
  all.insert(all.end(), inputs.begin(), inputs.end());
  all.insert(all.end(), method_->weights.begin(), method_->weights.end());
  return all;
}

std::vector<HostArray> Model::run(std::span<const HostTensor> inputs) const {
  const gpu::Stream::Hold one_submit(device_->stream());
  const Uploaded uploaded = upload(inputs);
  const std::scoped_lock turn(turn_on(*device_));
  const runtime::Outcome outcome = method_->executable->run(with_weights(uploaded.inputs));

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
    if (inputs[i].is_writable && interface().inputs[i].is_written && uploaded.buffers[i]) {
      written.emplace(i, fetch(inputs[i].dtype, inputs[i].sizes, uploaded.buffers[i].get()));
    }
  }
  device_->stream().download(downloads);
  for (const auto& [i, array] : written) {
    copy_elements(array.dtype, const_cast<void*>(inputs[i].data), layout_of(inputs[i]),
                  array.data.get(), Layout::dense(array.sizes, interface().inputs[i].order));
  }
  return results;
}

runtime::Outcome Model::queue(std::span<const runtime::Input> inputs) const {
  static const Shape kNoSizes;
  interface().check_count(inputs.size());
  std::vector<Given> given;
  for (const runtime::Input& input : inputs) {
    const Port& port = interface().inputs[given.size()];
    const auto* tensor = std::get_if<runtime::Tensor>(&input);
    const auto* number = std::get_if<Scalar>(&input);
    check(port.number ? number != nullptr : tensor != nullptr, Fault::Type,
          "input '{}': expected {}", port.name,
          port.number ? "a number" : "a tensor on the device");
    given.push_back(port.number ? Given{number->dtype(), kNoSizes, number->to_int()}
                                : Given{tensor->dtype, tensor->sizes});
  }
  interface().check_inputs(given);
  return method_->executable->run(with_weights(inputs));
}

runtime::Report Model::report(std::span<const HostTensor> inputs, bool timed) const {
  return method_->executable->report(with_weights(upload(inputs).inputs), timed);
}

}  // namespace pumice::formats
