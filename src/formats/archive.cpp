#include "formats/archive.h"

#include <libdeflate.h>
#include <miniz.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"

namespace pumice::formats {
namespace {

// An entry's own header ends with the lengths of a name and an extra field, which precede its data.
constexpr std::uint64_t kHeaderBytes = 30;
constexpr std::uint64_t kNameLengthAt = 26;
constexpr std::uint64_t kExtraLengthAt = 28;

struct Entry {
  mz_uint index;
  std::uint64_t header;  // its position in the file
  std::uint64_t size;
  std::uint32_t crc;
  bool is_stored;
};

}  // namespace

struct Archive::Parts {
  explicit Parts(const std::filesystem::path& path) : file(path) {}

  MappedFile file;
  std::map<std::string, Entry, std::less<>> entries;

  std::mutex zip_mutex;
  mz_zip_archive zip{};

  ~Parts() { mz_zip_end(&zip); }

  const char* zip_error() { return mz_zip_get_error_string(mz_zip_get_last_error(&zip)); }

  const Entry& find(std::string_view name) const {
    const auto found = entries.find(name);
    check(found != entries.end(), Fault::Value, "the archive lacks {}", name);
    return found->second;
  }

  void read_stored(std::string_view name, const Entry& entry, const Sink& sink) const {
    const Bytes all = file.bytes();
    const auto check_within = [&](std::uint64_t offset, std::uint64_t size) {
      check(offset <= all.size() && size <= all.size() - offset, Fault::Value,
            "{} runs past the end of the file", name);
    };
    check_within(entry.header, kHeaderBytes);
    const auto length_at = [header = all.subspan(entry.header)](std::uint64_t at) {
      return std::to_integer<unsigned>(header[at]) | std::to_integer<unsigned>(header[at + 1]) << 8;
    };
    const std::uint64_t start =
        entry.header + kHeaderBytes + length_at(kNameLengthAt) + length_at(kExtraLengthAt);
    check_within(start, entry.size);
    file.read(all.subspan(start, entry.size), sink);
  }

  void read_compressed(std::string_view name, const Entry& entry, const Sink& sink) {
    const std::scoped_lock lock(zip_mutex);
    const std::unique_ptr<mz_zip_reader_extract_iter_state,
                          decltype(&mz_zip_reader_extract_iter_free)>
        state(mz_zip_reader_extract_iter_new(&zip, entry.index, 0),
              mz_zip_reader_extract_iter_free);
    check(state != nullptr, Fault::Value, "cannot unpack {}: {}", name, zip_error());
    std::vector<std::byte> piece;
    for (std::uint64_t done = 0; done < entry.size; done += piece.size()) {
      piece.resize(std::min(kPieceBytes, entry.size - done));
      check(
          mz_zip_reader_extract_iter_read(state.get(), piece.data(), piece.size()) == piece.size(),
          Fault::Value, "{} is damaged: it does not unpack to {} bytes", name, entry.size);
      sink(done, piece);
    }
  }
};

Archive::Archive(const std::filesystem::path& path) : parts_(std::make_unique<Parts>(path)) {
  const Bytes all = parts_->file.bytes();
  mz_zip_archive& zip = parts_->zip;
  if (mz_zip_reader_init_mem(&zip, all.data(), all.size(), 0) == MZ_FALSE) {
    fail(Fault::Value, "the file is not a zip archive, or is cut short: {}", parts_->zip_error());
  }
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat stat;
    if (mz_zip_reader_file_stat(&zip, index, &stat) == MZ_FALSE) {
      fail(Fault::Value, "the archive's list of entries is damaged: {}", parts_->zip_error());
    }
    const bool is_stored = stat.m_method == 0 && stat.m_is_supported == MZ_TRUE;
    parts_->entries[stat.m_filename] = {index, stat.m_local_header_ofs, stat.m_uncomp_size,
                                        stat.m_crc32, is_stored};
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
  if (entry.is_stored) {
    parts_->read_stored(name, entry, summing);
  } else {
    parts_->read_compressed(name, entry, summing);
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
