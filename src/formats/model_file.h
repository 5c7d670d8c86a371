// A model as a reader gives it, whatever the file's format.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/layout.h"
#include "formats/interface.h"
#include "formats/mapped_file.h"
#include "runtime/program.h"

namespace pumice::formats {

// Bytes that are to go to the device. They can be read as long as their file is open.
struct Storage {
  std::uint64_t size = 0;
  std::function<void(const Sink&)> read{};  // null for zeros
};

// A parameter, a buffer or a constant. It lies within its storage.
struct Weight {
  DType dtype;
  Layout layout;
  std::string storage;  // tied weights name the same one
};

// One way to call a model.
struct Method {
  std::string name;
  Interface interface{};
  std::vector<Weight> weights{};
  // It takes the interface's inputs and then the weights, and returns the interface's outputs.
  runtime::Program program{};
};

struct ModelFile {
  std::vector<Method> methods;  // at least one
  std::map<std::string, Storage> storages;
};

}  // namespace pumice::formats
