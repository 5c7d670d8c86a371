// pumice devices
#include <fmt/ranges.h>

#include "commands.h"
#include "device.h"
#include "gpu/fast_paths.h"
#include "json_text.h"
#include "text.h"

namespace pumice::cli {
namespace {

std::vector<std::string> matrices(const gpu::Capabilities& can) {
  std::vector<std::string> shapes;
  shapes.reserve(can.cooperative_matrices.size());
  for (const auto& [m, n, k, operand] : can.cooperative_matrices) {
    shapes.push_back(fmt::format("{} {}x{}x{}", operand, m, n, k));
  }
  return shapes;
}

json::object to_json(const gpu::Device& device) {
  const gpu::DeviceInfo& info = info_of(device);
  const gpu::Capabilities& can = device.capabilities();
  return {{"index", device.index()},
          {"name", info.name},
          {"driver", info.driver},
          {"software", info.software},
          {"memory_bytes", info.memory_bytes},
          {"features", json_list(gpu::fast_paths_of(device))},
          {"matrices", json_list(matrices(can))},
          {"subgroup_size", can.subgroup_size},
          {"max_threads", can.max_threads},
          {"shared_bytes", can.shared_bytes}};
}

void print(const gpu::Device& device) {
  const gpu::DeviceInfo& info = info_of(device);
  const gpu::Capabilities& can = device.capabilities();
  const auto listed = [](const std::vector<std::string>& names) {
    return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
  };
  Table table(fmt::format("{}: {}", device.index(), info.name), "<<");
  table.add({"driver", info.driver + (info.software ? ", which runs on the CPU" : "")});
  table.add({"memory", bytes_text(info.memory_bytes)});
  table.add({"features", listed(gpu::fast_paths_of(device))});
  table.add({"matrices", listed(matrices(can))});
  table.add({"workgroups", fmt::format("{} threads in subgroups of {}, {} shared", can.max_threads,
                                       can.subgroup_size, bytes_text(can.shared_bytes))});
  table.print();
}

}  // namespace

void devices(const Options& options) {
  // With no device, opening the first throws the reason.
  std::vector<const gpu::Device*> chosen{&open_device(options.device)};
  for (int i = 1; options.device.empty() && i < std::ssize(gpu::devices()); ++i) {
    chosen.push_back(&gpu::Device::get(i));
  }
  if (options.json) {
    json::array list;
    for (const gpu::Device* device : chosen) list.push_back(to_json(*device));
    print_json(json::object{{"devices", list}});
  } else {
    for (const gpu::Device* device : chosen) print(*device);
  }
}

}  // namespace pumice::cli
