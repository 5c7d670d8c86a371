// A file, mapped into memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

namespace pumice::formats {

using Bytes = std::span<const std::byte>;

// Takes data piece by piece, so that it is never in memory as a whole.
using Sink = std::function<void(std::uint64_t offset, Bytes piece)>;
inline constexpr std::uint64_t kPieceBytes = 16 << 20;

// Safe to read from many threads at once.
class MappedFile {
 public:
  // Throws Fault::Value for a file that is missing or empty.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();

  Bytes bytes() const;

  // Hands over a part of bytes(). It maps each piece apart, since the pages of a lasting mapping
  // would all stay resident.
  void read(Bytes part, const Sink& sink) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pumice::formats
