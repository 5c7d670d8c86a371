// The optional features that kernels use, and the record of those that a driver gets wrong.
//
// `pumice selftest` writes the record, and a device hides what it names as PUMICE_DISABLE would.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::gpu {

class Device;

// By their names in PUMICE_DISABLE. Each comes after those that it needs.
inline constexpr auto kFastPaths = std::to_array<std::string_view>(
    {"int64", "float64", "float16", "storage8", "storage16", "float_controls", "subgroups",
     "cooperative_matrices", "quad_matrices", "images", "unified_memory"});

using FastPaths = std::set<std::string, std::less<>>;

// Those that it uses, in the order above.
std::vector<std::string> fast_paths_of(const Device& device);

// Names a model of GPU under one release of its driver.
std::uint64_t driver_digest(const Device& device);

// Where the records are, or an empty path if the user has no cache folder.
std::filesystem::path failed_paths_folder();
FastPaths failed_paths(std::uint64_t driver_digest);
// Returns whether the record could be written.
bool record_failed_paths(std::uint64_t driver_digest, const FastPaths& paths);

// Devices that open from now on ignore the record, and read images wherever they can.
void try_every_path();
bool tries_every_path();

}  // namespace pumice::gpu
