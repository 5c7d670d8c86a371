#include "formats/mapped_file.h"

#include <algorithm>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

#include "base/error.h"

namespace pumice::formats {
namespace {

namespace ipc = boost::interprocess;

Bytes bytes_of(const ipc::mapped_region& region) {
  return {static_cast<const std::byte*>(region.get_address()), region.get_size()};
}

}  // namespace

struct MappedFile::Parts {
  ipc::file_mapping file;
  ipc::mapped_region whole;

  ipc::mapped_region map(std::uint64_t offset, std::uint64_t size) const {
    try {
      return {file, ipc::read_only, static_cast<ipc::offset_t>(offset), size};
    } catch (const ipc::interprocess_exception& error) {
      fail(Fault::Runtime, "cannot map the file: {}", error.what());
    }
  }
};

MappedFile::MappedFile(const std::filesystem::path& path) : parts_(std::make_unique<Parts>()) {
  std::error_code problem;
  const std::uintmax_t size = std::filesystem::file_size(path, problem);
  check(!problem, Fault::Value, "cannot open the file: {}", problem.message());
  check(size > 0, Fault::Value, "the file is empty");
  try {
    parts_->file = {path.c_str(), ipc::read_only};
  } catch (const ipc::interprocess_exception& error) {
    fail(Fault::Value, "cannot open the file: {}", error.what());
  }
  parts_->whole = parts_->map(0, size);
}

MappedFile::~MappedFile() = default;

Bytes MappedFile::bytes() const { return bytes_of(parts_->whole); }

void MappedFile::read(Bytes part, const Sink& sink) const {
  const std::uint64_t start = part.data() - bytes().data();
  for (std::uint64_t done = 0; done < part.size(); done += kPieceBytes) {
    sink(done, bytes_of(parts_->map(start + done, std::min(kPieceBytes, part.size() - done))));
  }
}

}  // namespace pumice::formats
