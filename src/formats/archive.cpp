#include "formats/archive.h"

#include <libdeflate.h>
#include <miniz.h>

#include <algorithm>
#include <climits>
#include <map>
#include <optional>

#include "base/error.h"

namespace pumice::formats {
namespace {

// An entry's own header ends with the lengths of a name and an extra field, which precede its data.
constexpr std::uint64_t kHeaderBytes = 30;
constexpr std::uint64_t kNameLengthAt = 26;
constexpr std::uint64_t kExtraLengthAt = 28;

struct Entry {
  std::uint64_t header;  // its position in the file
  std::uint64_t size;
  std::uint64_t packed_size;
  std::uint32_t crc;
  std::optional<int> method;  // empty if we cannot unpack it
};

// Miniz's own reader of entries never returns from a stream that is cut short.
void unpack(std::string_view name, Bytes packed, std::uint64_t size, const Sink& sink) {
  mz_stream stream{.next_in = reinterpret_cast<const unsigned char*>(packed.data())};
  if (mz_inflateInit2(&stream, -MZ_DEFAULT_WINDOW_BITS) != MZ_OK) throw std::bad_alloc();
  const std::unique_ptr<mz_stream, decltype(&mz_inflateEnd)> owner(&stream, mz_inflateEnd);
  const auto* const end = stream.next_in + packed.size();
  std::vector<std::byte> piece;
  for (std::uint64_t done = 0; done < size; done += piece.size()) {
    piece.resize(std::min(kPieceBytes, size - done));
    stream.next_out = reinterpret_cast<unsigned char*>(piece.data());
    stream.avail_out = piece.size();
    while (const unsigned wanted = stream.avail_out) {
      stream.avail_in = std::min<std::uint64_t>(end - stream.next_in, UINT_MAX);
      check(mz_inflate(&stream, MZ_SYNC_FLUSH) >= MZ_OK && stream.avail_out < wanted, Fault::Value,
            "{} is damaged: it does not unpack to {} bytes", name, size);
    }
    sink(done, piece);
  }
}

}  // namespace

struct Archive::Parts {
  explicit Parts(const std::filesystem::path& path) : file(path) {}

  MappedFile file;
  std::map<std::string, Entry, std::less<>> entries;

  const Entry& find(std::string_view name) const {
    const auto found = entries.find(name);
    check(found != entries.end(), Fault::Value, "the archive lacks {}", name);
    return found->second;
  }

  // The first `size` bytes after an entry's header.
  Bytes data_of(std::string_view name, const Entry& entry, std::uint64_t size) const {
    const auto part = [&, all = file.bytes()](std::uint64_t offset, std::uint64_t length) {
      check(offset <= all.size() && length <= all.size() - offset, Fault::Value,
            "{} runs past the end of the file", name);
      return all.subspan(offset, length);
    };
    const auto length_at = [header = part(entry.header, kHeaderBytes)](std::uint64_t at) {
      return std::to_integer<unsigned>(header[at]) | std::to_integer<unsigned>(header[at + 1]) << 8;
    };
    return part(entry.header + kHeaderBytes + length_at(kNameLengthAt) + length_at(kExtraLengthAt),
                size);
  }
};

Archive::Archive(const std::filesystem::path& path) : parts_(std::make_unique<Parts>(path)) {
  const Bytes all = parts_->file.bytes();
  mz_zip_archive zip{};
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_end)> owner(&zip, mz_zip_end);
  const auto zip_error = [&] { return mz_zip_get_error_string(mz_zip_get_last_error(&zip)); };
  if (mz_zip_reader_init_mem(&zip, all.data(), all.size(), 0) == MZ_FALSE) {
    fail(Fault::Value, "the file is not a zip archive, or is cut short: {}", zip_error());
  }
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat stat;
    if (mz_zip_reader_file_stat(&zip, index, &stat) == MZ_FALSE) {
      fail(Fault::Value, "the archive's list of entries is damaged: {}", zip_error());
    }
    parts_->entries[stat.m_filename] = {
        stat.m_local_header_ofs, stat.m_uncomp_size, stat.m_comp_size, stat.m_crc32,
        stat.m_is_supported == MZ_TRUE ? std::optional<int>(stat.m_method) : std::nullopt};
  }
}

Archive::~Archive() = default;

std::vector<std::string_view> Archive::names() const {
  std::vector<std::string_view> names;
  names.reserve(parts_->entries.size());
  for (const auto& [name, entry] : parts_->entries) names.emplace_back(name);
  return names;
}

bool Archive::contains(std::string_view name) const { return parts_->entries.contains(name); }

std::uint64_t Archive::size(std::string_view name) const { return parts_->find(name).size; }

void Archive::read(std::string_view name, const Sink& sink) const {
  const Entry& entry = parts_->find(name);
  std::uint32_t crc = 0;
  const Sink summing = [&](std::uint64_t offset, Bytes piece) {
    crc = libdeflate_crc32(crc, piece.data(), piece.size());
    sink(offset, piece);
  };
  check(entry.method.has_value(), Fault::Value,
        "cannot unpack {}: it is encrypted, or neither stored nor deflated", name);
  if (entry.method == MZ_DEFLATED) {
    unpack(name, parts_->data_of(name, entry, entry.packed_size), entry.size, summing);
  } else {
    parts_->file.read(parts_->data_of(name, entry, entry.size), summing);
  }
  // PyTorch writes zero when its CRCs are turned off.
  check(crc == entry.crc || entry.crc == 0, Fault::Value, "{} is damaged: its CRC differs", name);
}

std::string Archive::text(std::string_view name, std::uint64_t most_bytes) const {
  check(size(name) <= most_bytes, Fault::Value, "{} has {} bytes, and the limit is {}", name,
        size(name), most_bytes);
  std::string text;
  read(name, [&](std::uint64_t, Bytes piece) {
    text.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return text;
}

}  // namespace pumice::formats
