// pumice.h for C++17: ownership by RAII, and exceptions for statuses.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "pumice.h"

// The inline namespace keeps these names apart from those inside the library.
namespace pumice {
inline namespace api {

class Failure : public std::runtime_error {
 public:
  explicit Failure(pumice_status status, const std::string& message = pumice_last_error())
      : std::runtime_error(message), status_(status) {}
  pumice_status status() const { return status_; }

 private:
  pumice_status status_;
};

template <class T>
constexpr pumice_dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return PUMICE_BOOL;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return PUMICE_UINT8;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return PUMICE_INT8;
  else if constexpr (std::is_same_v<T, std::int16_t>)
    return PUMICE_INT16;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return PUMICE_INT32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return PUMICE_INT64;
  else if constexpr (std::is_same_v<T, float>)
    return PUMICE_FLOAT32;
  else {
    static_assert(std::is_same_v<T, double>, "no dtype has this element type");
    return PUMICE_FLOAT64;
  }
}

// A view of host memory, with the meanings of pumice_tensor.
struct Tensor {
  using Ints = std::vector<std::int64_t>;

  template <class T>
  Tensor(const T* first, Ints shape) : Tensor(dtype_of<T>(), first, std::move(shape)) {}
  Tensor(pumice_dtype type, const void* first, Ints shape)
      : dtype(type), data(first), sizes(std::move(shape)) {}

  std::int64_t numel() const {
    std::int64_t count = 1;
    for (const std::int64_t size : sizes) count *= size;
    return count;
  }

  template <class T>
  const T* elements() const {
    if (dtype_of<T>() != dtype) throw Failure(PUMICE_BAD_ARGUMENT, "the tensor has another dtype");
    return static_cast<const T*>(data);
  }

  pumice_dtype dtype;
  const void* data;
  Ints sizes;
  Ints strides;  // empty for row-major
  bool writable = false;
  std::shared_ptr<const void> owner;  // keeps an output's memory alive
};

// Threads may run one model at once. Copies share it.
class Model {
 public:
  explicit Model(const std::string& path, int device = 0) {
    pumice_model* model = nullptr;
    raise(pumice_model_load(path.c_str(), device, &model));
    model_.reset(model, pumice_model_free);
  }

  // The file's methods, and one of them, which shares this model's weights.
  std::vector<std::string> methods() const {
    const std::vector<const char*> names = list(pumice_model_methods, model_.get());
    return {names.begin(), names.end()};
  }
  Model method(const std::string& name) const {
    pumice_model* model = nullptr;
    raise(pumice_model_method(model_.get(), name.c_str(), &model));
    Model other = *this;
    other.model_.reset(model, pumice_model_free);
    return other;
  }

  std::vector<pumice_port> inputs() const { return list(pumice_model_inputs, model_.get()); }
  std::vector<pumice_port> outputs() const { return list(pumice_model_outputs, model_.get()); }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const {
    std::vector<pumice_tensor> views;
    views.reserve(inputs.size());
    for (const Tensor& x : inputs) {
      if (!x.strides.empty() && x.strides.size() != x.sizes.size()) {
        throw Failure(PUMICE_BAD_ARGUMENT, "a tensor's sizes and strides differ in length");
      }
      views.push_back({x.dtype, x.sizes.size(), x.sizes.data(), x.data,
                       x.strides.empty() ? nullptr : x.strides.data(), x.writable});
    }
    pumice_results* results = nullptr;
    raise(pumice_model_run(model_.get(), views.data(), views.size(), &results));
    const std::shared_ptr<pumice_results> owner(results, pumice_results_free);
    std::vector<Tensor> outputs;
    for (const pumice_tensor& y : list(pumice_results_tensors, results)) {
      outputs.emplace_back(y.dtype, y.data, Tensor::Ints(y.sizes, y.sizes + y.rank)).owner = owner;
    }
    return outputs;
  }

 private:
  static void raise(pumice_status status) {
    if (status != PUMICE_OK) throw Failure(status);
  }

  template <class Item, class Owner>
  static std::vector<Item> list(const Item* (*get)(const Owner*, std::size_t*),
                                const Owner* owner) {
    std::size_t count = 0;
    const Item* first = get(owner, &count);
    return std::vector<Item>(first, first + count);
  }

  std::shared_ptr<pumice_model> model_;
};

}  // namespace api
}  // namespace pumice
