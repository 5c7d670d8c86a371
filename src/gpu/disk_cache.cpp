#include "gpu/disk_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>
#include <vector>

#include "base/hash.h"
#include "base/settings.h"
#include "base/system.h"

namespace pumice::gpu {
namespace {

namespace fs = std::filesystem;

// Listing the folder is slow, so only about one store in this many does. Keys are hashes.
constexpr std::uint64_t kStoresPerTrim = 64;

// A key, or a draft of one. The folder may hold other files too.
bool is_cache_file(const fs::path& path) {
  const auto is_hex = [](const std::string& text, std::size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  const std::string extension = path.extension().string();
  return is_hex(path.stem().string(), 16) && (extension.empty() || is_hex(extension.substr(1), 8));
}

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
  std::error_code ignored;
  fs::last_write_time(file(key), fs::file_time_type::clock::now(), ignored);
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
  if (key % kStoresPerTrim == 0) trim();
}

void DiskCache::trim() const {
  struct File {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); entry != fs::end(entry);
       entry.increment(error)) {
    if (!is_cache_file(entry->path())) continue;
    const std::uintmax_t bytes = entry->file_size(error);
    if (!error) files.push_back({entry->last_write_time(error), bytes, entry->path()});
  }
  std::ranges::sort(files, std::greater(), &File::used);
  for (std::uintmax_t total = 0; const File& one : files) {
    total += one.bytes;
    if (total > most_bytes_) fs::remove(one.path, error);
  }
}

fs::path DiskCache::file(std::uint64_t key) const { return folder_ / fmt::format("{:016x}", key); }

}  // namespace pumice::gpu
