#include "formats/pte_data.h"

#include <algorithm>

#include "base/error.h"

namespace pumice::formats::pte {
namespace {

namespace fs = std::filesystem;

// Fields, by their tables.
constexpr int kConstantBuffers = 2, kInlineBlobs = 3, kSegments = 4, kConstantOffsets = 5,
              kStateOffsets = 6, kNamedData = 7;     // a program
constexpr int kPtdSegments = 1, kPtdNamedData = 2;   // a .ptd
constexpr int kSegmentOffset = 0, kSegmentSize = 1;  // a segment
constexpr int kKey = 0, kKeySegment = 1;             // named data
constexpr int kOffsetsSegment = 0, kOffsets = 1;     // offsets into a segment
constexpr int kBlobIsInSegment = 0, kBlobIndex = 1;  // a delegate's reference
constexpr int kContent = 0;                          // an inline buffer or blob

// A header after the flatbuffer's first eight bytes says where the segments start.
constexpr int kMarkAt = 4, kHeaderAt = 8, kPteSegmentsAt = 24, kPtdSegmentsAt = 32;

Bytes segments_of(Bytes file, int start_at) {
  const auto start = flat::number_at<std::uint64_t>(file, start_at);
  return file.subspan(std::min<std::uint64_t>(start, file.size()));
}

Bytes segment(Bytes segments, const flat::Tables& list, std::uint32_t index) {
  const flat::Table entry = list.at(index, "segment");
  const auto size = entry.number<std::uint64_t>(kSegmentSize);
  if (size == 0) return {};
  return flat::part_of(segments, entry.number<std::uint64_t>(kSegmentOffset), size);
}

std::map<std::string_view, Bytes> read_entries(const flat::Tables& entries, Bytes segments,
                                               const flat::Tables& list) {
  std::map<std::string_view, Bytes> by_key;
  for (const flat::Table& entry : entries.all()) {
    by_key[entry.string(kKey)] = segment(segments, list, entry.number<std::uint32_t>(kKeySegment));
  }
  return by_key;
}

Storage storage_in(const MappedFile& file, Bytes part) {
  return {part.size(), [&file, part](const Sink& sink) { file.read(part, sink); }};
}

// The .ptd files beside a program. A link counts only if it leads into that folder, or into the one
// that the program's own link does, as in a download cache.
std::vector<fs::path> ptd_files_beside(const fs::path& program) {
  std::vector<fs::path> paths;
  try {
    const fs::path folder = fs::canonical(fs::absolute(program).parent_path());
    const fs::path home = fs::canonical(program).parent_path();
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (entry.path().extension() != ".ptd" || !entry.is_regular_file()) continue;
      const fs::path place = fs::canonical(entry).parent_path();
      if (place == folder || place == home) paths.push_back(entry);
    }
  } catch (const fs::filesystem_error& error) {
    fail(Fault::Value, "cannot look for .ptd files in its folder: {}", error.code().message());
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

Data::Data(const MappedFile& file, const flat::Table& program, const fs::path& path,
           flat::Budget& budget)
    : file_(file), program_(program), path_(path), budget_(budget) {
  if (flat::has_mark(file.bytes(), kHeaderAt, "eh")) {
    segments_ = segments_of(file.bytes(), kPteSegmentsAt);
  }
  own_entries_ = read_entries(program.tables(kNamedData), segments_, program.tables(kSegments));
}

Bytes Data::blob(const flat::Table& reference) const {
  const auto index = reference.number<std::uint32_t>(kBlobIndex);
  if (reference.number<std::uint8_t>(kBlobIsInSegment) != 0) {
    return segment(segments_, program_.tables(kSegments), index);
  }
  return program_.tables(kInlineBlobs).at(index, "delegate").bytes(kContent);
}

Storage Data::constant(std::uint32_t index, std::uint64_t size) const {
  const flat::Tables buffers = program_.tables(kConstantBuffers);
  if (buffers.size() == 0) return in_segment(program_.table(kConstantOffsets), index, size);
  return storage_in(file_, flat::part_of(buffers.at(index, "constant").bytes(kContent), 0, size));
}

Storage Data::initial_state(std::uint64_t group, std::uint32_t index, std::uint64_t size) const {
  const flat::Tables groups = program_.tables(kStateOffsets);
  return in_segment(groups.at(static_cast<std::int64_t>(group), "group of buffers"), index, size);
}

Storage Data::in_segment(const flat::Table& offsets, std::uint32_t index,
                         std::uint64_t size) const {
  const Bytes whole = segment(segments_, program_.tables(kSegments),
                              offsets.number<std::uint32_t>(kOffsetsSegment));
  const auto offset = offsets.number_in<std::uint64_t>(kOffsets, index);
  return storage_in(file_, flat::part_of(whole, offset, size));
}

Storage Data::named(const std::string& key) {
  if (own_entries_.contains(key)) return storage_in(file_, own_entries_.at(key));
  // Comparing two files' copies of a weight takes as long as reading them.
  const auto known = found_.find(key);
  return known != found_.end() ? known->second : found_[key] = find_beside(key);
}

Storage Data::find_beside(const std::string& key) {
  for (const bool has_same_name : {true, false}) {
    const Keyed* holder = nullptr;
    for (const Keyed& ptd : tier(has_same_name)) {
      if (!ptd.entries.contains(key)) continue;
      if (holder == nullptr) holder = &ptd;
      // Two models in one folder may well give different weights one name.
      check(holder == &ptd || std::ranges::equal(holder->entries.at(key), ptd.entries.at(key)),
            Fault::Value,
            "{} and {} hold different weights as '{}'. Rename the right one to {}.ptd",
            holder->name, ptd.name, key, path_.stem().string());
    }
    if (holder == nullptr) continue;
    const Bytes part = holder->entries.at(key);
    return {part.size(), [file = holder->file, part](const Sink& sink) { file->read(part, sink); }};
  }
  fail(Fault::Value, "the weight '{}' is neither in the file nor in a .ptd in its folder", key);
}

const std::vector<Data::Keyed>& Data::tier(bool has_same_name) {
  const auto [entry, is_new] = tiers_.try_emplace(has_same_name);
  for (const fs::path& path : is_new ? ptd_files_beside(path_) : std::vector<fs::path>()) {
    if ((path.stem() == path_.stem()) == has_same_name) entry->second.push_back(open_ptd(path));
  }
  return entry->second;
}

Data::Keyed Data::open_ptd(const fs::path& path) const {
  const std::string name = path.filename().string();
  try {
    const auto file = std::make_shared<const MappedFile>(path);
    const Bytes all = file->bytes();
    check(flat::has_mark(all, kMarkAt, "FT01") && flat::has_mark(all, kHeaderAt, "FH01"),
          Fault::Value, "it is not a .ptd of the version FT01");
    const flat::Table root = flat::Table::root(all, budget_);
    return {name, file,
            read_entries(root.tables(kPtdNamedData), segments_of(all, kPtdSegmentsAt),
                         root.tables(kPtdSegments))};
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", name, error.what());
  }
}

}  // namespace pumice::formats::pte
