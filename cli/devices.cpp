// pumice devices
#include "commands.h"
#include "device.h"

namespace pumice::cli {

void devices(const Options& options) {
  // With no device, opening the first throws the reason.
  json::array list;
  list.push_back(to_json(open_device(options.device)));
  for (int i = 1; options.device.empty() && i < std::ssize(gpu::devices()); ++i) {
    list.push_back(to_json(gpu::Device::get(i)));
  }
  if (options.json) return print_json(json::object{{"devices", list}});
  for (const json::value& device : list) print_device(device.as_object());
}

}  // namespace pumice::cli
