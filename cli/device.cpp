#include "device.h"

#include <cstdlib>

namespace pumice::cli {

gpu::Device& open_device(const std::string& choice) {
  if (choice.empty()) return gpu::Device::get(0);
  // A longer number is a model, such as 4090.
  const bool is_index = choice.size() <= 2 && choice.find_first_not_of("0123456789") == choice.npos;
  if (is_index) return gpu::Device::get(std::stoi(choice));
  setenv("PUMICE_DEVICE", choice.c_str(), 1);
  return gpu::Device::get(0);
}

const gpu::DeviceInfo& info_of(const gpu::Device& device) { return gpu::devices()[device.index()]; }

}  // namespace pumice::cli
