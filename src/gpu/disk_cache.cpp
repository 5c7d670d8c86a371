#include "gpu/disk_cache.h"

#include <fmt/format.h>

#include <fstream>
#include <random>
#include <sstream>

#include "base/hash.h"
#include "base/settings.h"
#include "base/system.h"

namespace pumice::gpu {
namespace {

namespace fs = std::filesystem;

// A file's first line.
std::string checksum(std::uint64_t key, std::string_view bytes) {
  return fmt::format("{:016x}", hash_bytes(bytes.data(), bytes.size(), key));
}

}  // namespace

fs::path DiskCache::default_folder() {
  if (const fs::path chosen = setting("PUMICE_CACHE_DIR"); !chosen.empty()) return chosen;
  const fs::path caches = user_cache_folder();
  return caches.empty() ? caches : caches / "pumice";
}

std::optional<std::string> DiskCache::load(std::uint64_t key) const {
  if (folder_.empty()) return std::nullopt;
  std::ifstream in(file(key), std::ios::binary);
  std::string expected;
  if (!std::getline(in, expected)) return std::nullopt;
  std::ostringstream bytes;
  bytes << in.rdbuf();
  if (checksum(key, bytes.view()) != expected) return std::nullopt;
  return std::move(bytes).str();
}

void DiskCache::store(std::uint64_t key, std::string_view bytes) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  // Renamed into place, so that no reader sees half a file.
  const fs::path draft = file(key) += fmt::format(".{:08x}", std::random_device()());
  std::ofstream out(draft, std::ios::binary);
  out << checksum(key, bytes) << '\n' << bytes;
  out.close();
  if (out) fs::rename(draft, file(key), ignored);
  fs::remove(draft, ignored);
}

fs::path DiskCache::file(std::uint64_t key) const { return folder_ / fmt::format("{:016x}", key); }

}  // namespace pumice::gpu
