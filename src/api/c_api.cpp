// pumice.h, on top of formats::Model.
#include <deque>
#include <string>

#include "base/error.h"
#include "formats/limits.h"
#include "formats/model.h"
#include "formats/pte.h"
#include "pumice.h"

namespace pumice {
namespace {

static_assert(PUMICE_BOOL == static_cast<int>(DType::Bool) &&
              PUMICE_FLOAT16 == static_cast<int>(DType::Float16) &&
              PUMICE_FLOAT64 == static_cast<int>(DType::Float64));

thread_local std::string last_error;

// A Fault::Value or a Fault::Type blames what the caller gave.
pumice_status status_of(Fault fault, pumice_status blame) {
  switch (fault) {
    case Fault::Value:
    case Fault::Type:
      return blame;
    case Fault::Index:
      return PUMICE_BAD_INDEX;
    case Fault::NotImplemented:
    case Fault::Unsupported:
      return PUMICE_UNSUPPORTED;
    case Fault::OutOfMemory:
      return PUMICE_OUT_OF_MEMORY;
    case Fault::Device:
      return PUMICE_DEVICE_ERROR;
    case Fault::Runtime:
      break;
  }
  return PUMICE_FAILED;
}

pumice_status report(pumice_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

// Sets `*out` to what `make` returns, or else to zero.
template <class T, class Make>
pumice_status produce(T* out, const Make& make,
                      pumice_status blame = PUMICE_BAD_ARGUMENT) noexcept {
  if (out == nullptr) return report(PUMICE_BAD_ARGUMENT, "the pointer for the result is null");
  *out = T();
  try {
    *out = make();
    return PUMICE_OK;
  } catch (const Error& error) {
    return report(status_of(error.fault(), blame), error.what());
  } catch (const std::bad_alloc&) {
    return report(PUMICE_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(PUMICE_FAILED, error.what());
  } catch (...) {
    return report(PUMICE_FAILED, "an unknown exception was thrown");
  }
}

bool is_dtype(int number) { return PUMICE_BOOL <= number && number <= PUMICE_FLOAT64; }

formats::HostTensor to_host_tensor(const pumice_tensor& tensor, const std::string& name) {
  const auto& [dtype, rank, sizes, data, strides, writable] = tensor;
  check(is_dtype(dtype), Fault::Type, "input '{}': {} is no dtype", name, static_cast<int>(dtype));
  check(rank <= pumice::kMostDims, Fault::Value, "input '{}': it has {} dims, and the limit is {}",
        name, rank, pumice::kMostDims);
  check(sizes != nullptr || rank == 0, Fault::Value, "input '{}': its sizes are null", name);
  return {static_cast<DType>(dtype), Shape(sizes, sizes + rank),
          strides != nullptr ? Strides(strides, strides + rank) : Strides(), data, writable};
}

// Ports as C sees them, and what they point to.
struct Ports {
  explicit Ports(const std::vector<formats::Port>& ports) {
    for (const formats::Port& port : ports) {
      Shape& fixed = shapes.emplace_back();
      Shape& example = shapes.emplace_back();
      for (const formats::SizeRule& rule : port.sizes) {
        example.push_back(rule.example.value_or(-1));
        fixed.push_back(rule.is_fixed ? example.back() : -1);
      }
      all.push_back({port.name.c_str(), static_cast<pumice_dtype>(port.dtype), port.sizes.size(),
                     fixed.data(), example.data()});
    }
  }

  std::deque<Shape> shapes;
  std::vector<pumice_port> all;
};

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

// Asks again when it is read, so that the caller holds only one key's bytes at a time.
formats::Storage named_storage(pumice_named_data find, void* context, const std::string& key) {
  const auto fetch = [=] {
    std::size_t size = 0;
    const void* data = find != nullptr ? find(context, key.c_str(), &size) : nullptr;
    check(data != nullptr, Fault::Value, "the program's named data lacks '{}'", key);
    return formats::Bytes(static_cast<const std::byte*>(data), size);
  };
  const std::size_t size = fetch().size();
  return {size, [=](const formats::Sink& sink) {
            const formats::Bytes bytes = fetch();
            check(bytes.size() == size, Fault::Value, "the size of '{}' has changed", key);
            sink(0, bytes);
          }};
}

template <class T>
const T* hand_out(const std::vector<T>* items, size_t* count) {
  if (count != nullptr) *count = items != nullptr ? items->size() : 0;
  return items != nullptr ? items->data() : nullptr;
}

}  // namespace
}  // namespace pumice

using namespace pumice;

// NOLINTBEGIN(readability-identifier-naming): C's names
struct pumice_model {
  formats::Model model;
  Ports inputs{model.inputs()};
  Ports outputs{model.outputs()};
  std::vector<std::string> methods = model.methods();
  std::vector<const char*> method_names = c_strings(methods);
};

struct pumice_results {
  explicit pumice_results(std::vector<formats::HostArray> outputs) : arrays(std::move(outputs)) {
    for (const formats::HostArray& array : arrays) {
      tensors.push_back({static_cast<pumice_dtype>(array.dtype), array.sizes.size(),
                         array.sizes.data(), array.data.get()});
    }
  }

  std::vector<formats::HostArray> arrays;
  std::vector<pumice_tensor> tensors;
};
// NOLINTEND(readability-identifier-naming)

const char* pumice_last_error() { return last_error.c_str(); }

size_t pumice_dtype_size(pumice_dtype dtype) {
  return is_dtype(dtype) ? size_of(static_cast<DType>(dtype)) : 0;
}

pumice_status pumice_device_count(int* count) {
  return produce(count, [] { return static_cast<int>(gpu::devices().size()); });
}

pumice_status pumice_device_name(int device, const char** name) {
  return produce(name,
                 [&] { return gpu::devices()[gpu::Device::get(device).index()].name.c_str(); });
}

pumice_status pumice_model_load(const char* path, int device, pumice_model** model) {
  const auto load = [&] {
    check(path != nullptr, Fault::Value, "the path is null");
    return new pumice_model{formats::Model::load(path, gpu::Device::get(device))};
  };
  return produce(model, load, path != nullptr ? PUMICE_BAD_FILE : PUMICE_BAD_ARGUMENT);
}

void pumice_model_free(pumice_model* model) { delete model; }

const char* const* pumice_model_methods(const pumice_model* model, size_t* count) {
  return hand_out(model != nullptr ? &model->method_names : nullptr, count);
}

pumice_status pumice_model_method(const pumice_model* model, const char* name,
                                  pumice_model** method) {
  return produce(method, [&] {
    check(model != nullptr, Fault::Value, "the model is null");
    check(name != nullptr, Fault::Value, "the name is null");
    return new pumice_model{model->model.method(name)};
  });
}

pumice_status pumice_model_load_delegate(const void* blob, size_t size, pumice_named_data find,
                                         void* context, int device, pumice_model** model) {
  const auto load = [&] {
    check(blob != nullptr, Fault::Value, "the blob is null");
    const formats::Bytes bytes(static_cast<const std::byte*>(blob), size);
    const auto named = std::bind_front(named_storage, find, context);
    return new pumice_model{{gpu::Device::get(device), formats::pte::read_delegate(bytes, named)}};
  };
  return produce(model, load, blob != nullptr ? PUMICE_BAD_FILE : PUMICE_BAD_ARGUMENT);
}

const pumice_port* pumice_model_inputs(const pumice_model* model, size_t* count) {
  return hand_out(model != nullptr ? &model->inputs.all : nullptr, count);
}

const pumice_port* pumice_model_outputs(const pumice_model* model, size_t* count) {
  return hand_out(model != nullptr ? &model->outputs.all : nullptr, count);
}

pumice_status pumice_model_run(const pumice_model* model, const pumice_tensor* inputs, size_t count,
                               pumice_results** results) {
  return produce(results, [&] {
    check(model != nullptr, Fault::Value, "the model is null");
    model->model.interface().check_count(count);
    check(inputs != nullptr || count == 0, Fault::Value, "the inputs are null");
    std::vector<formats::HostTensor> tensors;
    for (const formats::Port& port : model->model.inputs()) {
      tensors.push_back(to_host_tensor(inputs[tensors.size()], port.name));
    }
    return new pumice_results(model->model.run(tensors));
  });
}

const pumice_tensor* pumice_results_tensors(const pumice_results* results, size_t* count) {
  return hand_out(results != nullptr ? &results->tensors : nullptr, count);
}

void pumice_results_free(pumice_results* results) { delete results; }
