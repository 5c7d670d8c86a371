// Bytes kept between runs, a file a key. Any number of processes may share the folder, and one
// that is damaged, full or read-only just misses. Past its size, the files used longest ago go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace pumice::gpu {

class DiskCache {
 public:
  // PUMICE_CACHE_DIR, or "pumice" in the user's cache folder. Empty if the user has none.
  static std::filesystem::path default_folder();

  // With an empty folder, it keeps nothing.
  explicit DiskCache(std::filesystem::path folder, std::uintmax_t most_bytes = 1 << 30)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  std::optional<std::string> load(std::uint64_t key) const;
  void store(std::uint64_t key, std::string_view bytes) const;

 private:
  std::filesystem::path file(std::uint64_t key) const;
  void trim() const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
};

}  // namespace pumice::gpu
