#include "device.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "gpu/fast_paths.h"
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

}  // namespace

gpu::Device& open_device(const std::string& choice) {
  if (choice.empty()) return gpu::Device::get(0);
  // A longer number is a model, such as 4090.
  const bool is_index = choice.size() <= 2 && choice.find_first_not_of("0123456789") == choice.npos;
  if (is_index) return gpu::Device::get(std::stoi(choice));
  setenv("PUMICE_DEVICE", choice.c_str(), 1);
  return gpu::Device::get(0);
}

const gpu::DeviceInfo& info_of(const gpu::Device& device) { return gpu::devices()[device.index()]; }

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

void print_device(const json::object& device) {
  const auto text = [&](const char* key) { return std::string(device.at(key).as_string()); };
  const auto number = [&](const char* key) { return device.at(key).to_number<std::uint64_t>(); };
  const auto listed = [&](const char* key) {
    const std::vector<std::string> names = strings_of(device.at(key));
    return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
  };
  const bool is_software = device.at("software").as_bool();
  Table table(fmt::format("{}: {}", number("index"), text("name")), "<<");
  table.add({"driver", text("driver") + (is_software ? ", which runs on the CPU" : "")});
  table.add({"memory", bytes_text(number("memory_bytes"))});
  table.add({"features", listed("features")});
  table.add({"matrices", listed("matrices")});
  table.add(
      {"workgroups", fmt::format("{} threads in subgroups of {}, {} shared", number("max_threads"),
                                 number("subgroup_size"), bytes_text(number("shared_bytes")))});
  table.print();
}

}  // namespace pumice::cli
