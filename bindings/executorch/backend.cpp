// Registers Pumice with ExecuTorch's runtime as "VulkanBackend". It uses only pumice.h.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/platform/log.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "pumice.h"

namespace pumice {
namespace {

namespace et = executorch::runtime;
using executorch::aten::ScalarType;
using executorch::aten::Tensor;

constexpr int kDevice = 0;  // the best one, or the first that PUMICE_DEVICE names

et::Error complain(et::Error error, const char* message) {
  ET_LOG(Error, "Pumice: %s", message);
  return error;
}

et::Error error_of(pumice_status status) {
  static const std::map<pumice_status, et::Error> kErrors{
      {PUMICE_BAD_ARGUMENT, et::Error::InvalidArgument},
      {PUMICE_BAD_FILE, et::Error::InvalidProgram},
      {PUMICE_BAD_INDEX, et::Error::InvalidArgument},
      {PUMICE_UNSUPPORTED, et::Error::NotSupported},
      {PUMICE_OUT_OF_MEMORY, et::Error::MemoryAllocationFailed}};
  return complain(kErrors.contains(status) ? kErrors.at(status) : et::Error::Internal,
                  pumice_last_error());
}

std::optional<pumice_dtype> dtype_of(const Tensor& tensor) {
  static const std::map<ScalarType, pumice_dtype> kDtypes{
      {ScalarType::Bool, PUMICE_BOOL},     {ScalarType::Byte, PUMICE_UINT8},
      {ScalarType::Char, PUMICE_INT8},     {ScalarType::Int, PUMICE_INT32},
      {ScalarType::Long, PUMICE_INT64},    {ScalarType::Half, PUMICE_FLOAT16},
      {ScalarType::Float, PUMICE_FLOAT32}, {ScalarType::Double, PUMICE_FLOAT64}};
  const auto found = kDtypes.find(tensor.scalar_type());
  return found != kDtypes.end() ? std::optional(found->second) : std::nullopt;
}

template <class To, class From>
bool convert_all(void* to, const void* from, std::size_t count) {
  const auto* first = static_cast<const From*>(from);
  std::transform(first, first + count, static_cast<To*>(to),
                 [](From x) { return static_cast<To>(x); });
  return true;
}

// An export narrows 64-bit dtypes inside the delegate, and leaves the conversion to the backend.
// Gives false for any other difference.
bool convert(void* to, pumice_dtype to_dtype, const void* from, pumice_dtype from_dtype,
             std::size_t count) {
  const auto is = [&](pumice_dtype a, pumice_dtype b) { return to_dtype == a && from_dtype == b; };
  if (is(PUMICE_INT32, PUMICE_INT64)) return convert_all<int32_t, int64_t>(to, from, count);
  if (is(PUMICE_INT64, PUMICE_INT32)) return convert_all<int64_t, int32_t>(to, from, count);
  if (is(PUMICE_FLOAT32, PUMICE_FLOAT64)) return convert_all<float, double>(to, from, count);
  if (is(PUMICE_FLOAT64, PUMICE_FLOAT32)) return convert_all<double, float>(to, from, count);
  if (to_dtype == from_dtype && count > 0)
    std::memcpy(to, from, count * pumice_dtype_size(to_dtype));
  return to_dtype == from_dtype;
}

// An argument as Pumice takes it, and what that points to.
struct Input {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> converted;  // of any dtype

  std::optional<pumice_tensor> view(const et::EValue& value, const pumice_port& port) {
    if (value.isInt()) {
      converted = {value.toInt()};
      return pumice_tensor{PUMICE_INT64, 0, nullptr, converted.data()};
    }
    const std::optional<pumice_dtype> dtype =
        value.isTensor() ? dtype_of(value.toTensor()) : std::nullopt;
    if (!dtype) return std::nullopt;
    const Tensor& tensor = value.toTensor();
    // A tensor of one element may stand for a number.
    if (port.rank > 0 || tensor.numel() != 1) {
      sizes.assign(tensor.sizes().begin(), tensor.sizes().end());
      strides.assign(tensor.strides().begin(), tensor.strides().end());
    }
    pumice_tensor view{port.dtype, sizes.size(), sizes.data(), tensor.const_data_ptr(),
                       strides.data()};
    if (*dtype == port.dtype) return view;
    converted.resize(tensor.numel());
    if (!convert(converted.data(), port.dtype, view.data, *dtype, tensor.numel())) return {};
    view.data = converted.data();
    return view;
  }
};

// The same elements, in the order in which they lie in `tensor`.
std::vector<std::byte> arranged_for(const Tensor& tensor, const pumice_tensor& result) {
  const std::size_t bytes = pumice_dtype_size(result.dtype);
  std::vector<std::byte> arranged(tensor.numel() * bytes);
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    int64_t place = 0;
    for (int64_t dim = tensor.dim(), rest = i; dim-- > 0; rest /= tensor.size(dim)) {
      place += rest % tensor.size(dim) * tensor.strides()[dim];
    }
    std::memcpy(&arranged[place * bytes], static_cast<const std::byte*>(result.data) + i * bytes,
                bytes);
  }
  return arranged;
}

et::Error hand_over(const pumice_tensor& result, et::EValue& value) {
  if (value.isInt() && result.rank == 0 && result.dtype == PUMICE_INT64) {
    value = *static_cast<const int64_t*>(result.data);
    return et::Error::Ok;
  }
  const std::optional<pumice_dtype> dtype =
      value.isTensor() ? dtype_of(value.toTensor()) : std::nullopt;
  if (!dtype) return complain(et::Error::InvalidArgument, "an output is of the wrong kind");
  const Tensor& tensor = value.toTensor();
  const std::vector<Tensor::SizesType> sizes(result.sizes, result.sizes + result.rank);
  ET_CHECK_OK_OR_RETURN_ERROR(et::resize_tensor(tensor, {sizes.data(), sizes.size()}));
  const bool is_row_major = std::ranges::is_sorted(tensor.dim_order());
  const std::vector<std::byte> arranged =
      is_row_major ? std::vector<std::byte>() : arranged_for(tensor, result);
  return convert(tensor.mutable_data_ptr(), *dtype, is_row_major ? result.data : arranged.data(),
                 result.dtype, tensor.numel())
             ? et::Error::Ok
             : complain(et::Error::InvalidArgument, "an output has the wrong dtype");
}

// Holds the bytes of one key at a time.
struct NamedData {
  const et::NamedDataMap* map;
  std::optional<et::FreeableBuffer> held{};

  static const void* find(void* context, const char* key, size_t* size) {
    NamedData& self = *static_cast<NamedData*>(context);
    self.held.reset();
    if (self.map == nullptr) return nullptr;
    et::Result<et::FreeableBuffer> found = self.map->get_data(key);
    if (!found.ok()) return nullptr;
    self.held.emplace(std::move(found.get()));
    *size = self.held->size();
    return self.held->data();
  }
};

class Backend final : public et::BackendInterface {
 public:
  bool is_available() const override {
    const char* name = nullptr;
    if (pumice_device_name(kDevice, &name) == PUMICE_OK) return true;
    ET_LOG(Error, "Pumice: %s", pumice_last_error());
    return false;
  }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context, et::FreeableBuffer* blob,
                                       et::ArrayRef<et::CompileSpec> /*hints*/) const override {
    NamedData named_data{context.get_named_data_map()};
    pumice_model* model = nullptr;
    const pumice_status status = pumice_model_load_delegate(
        blob->data(), blob->size(), NamedData::find, &named_data, kDevice, &model);
    blob->Free();
    if (status != PUMICE_OK) return error_of(status);
    return model;
  }

  // The arguments are the inputs and then the outputs.
  et::Error execute(et::BackendExecutionContext& /*context*/, et::DelegateHandle* handle,
                    et::Span<et::EValue*> arguments) const override {
    const auto* model = static_cast<const pumice_model*>(handle);
    size_t input_count = 0;
    size_t output_count = 0;
    const pumice_port* ports = pumice_model_inputs(model, &input_count);
    pumice_model_outputs(model, &output_count);
    if (arguments.size() != input_count + output_count) {
      return complain(et::Error::InvalidArgument,
                      "the delegate has more or fewer values than it is given. If it writes "
                      "buffers, export it with alias_buffer_mutations");
    }
    std::vector<Input> inputs(input_count);
    std::vector<pumice_tensor> views;
    for (size_t i = 0; i < input_count; ++i) {
      const std::optional<pumice_tensor> view = inputs[i].view(*arguments[i], ports[i]);
      if (!view) return complain(et::Error::InvalidArgument, "an input has the wrong dtype");
      views.push_back(*view);
    }
    pumice_results* results = nullptr;
    const pumice_status status = pumice_model_run(model, views.data(), views.size(), &results);
    if (status != PUMICE_OK) return error_of(status);
    const std::unique_ptr<pumice_results, void (*)(pumice_results*)> owner(results,
                                                                           pumice_results_free);
    const pumice_tensor* outputs = pumice_results_tensors(results, nullptr);
    for (size_t i = 0; i < output_count; ++i) {
      ET_CHECK_OK_OR_RETURN_ERROR(hand_over(outputs[i], *arguments[input_count + i]));
    }
    return et::Error::Ok;
  }

  void destroy(et::DelegateHandle* handle) const override {
    pumice_model_free(static_cast<pumice_model*>(handle));
  }
};

Backend backend;
const et::Error kRegistered = et::register_backend({"VulkanBackend", &backend});

}  // namespace
}  // namespace pumice
