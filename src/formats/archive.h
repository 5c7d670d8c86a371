// A zip file, mapped into memory. An entry's name is only ever a key, never a path to open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/mapped_file.h"

namespace pumice::formats {

// Safe to read from many threads at once. Damage throws Fault::Value.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);
  ~Archive();

  std::vector<std::string_view> names() const;
  bool contains(std::string_view name) const;
  std::uint64_t size(std::string_view name) const;

  // Hands over an entry, and then checks its CRC.
  void read(std::string_view name, const Sink& sink) const;

  std::string text(std::string_view name, std::uint64_t most_bytes) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pumice::formats
