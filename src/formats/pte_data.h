// Finds the bytes that a .pte refers to: in its flatbuffer, in the segments after that, or in a
// .ptd.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/flatbuffer.h"
#include "formats/model_file.h"

namespace pumice::formats::pte {

// The arguments must outlive it, and the file must outlive each Storage.
class Data {
 public:
  Data(const MappedFile& file, const flat::Table& program, const std::filesystem::path& path,
       flat::Budget& budget);

  // `reference` is a delegate's.
  Bytes blob(const flat::Table& reference) const;

  Storage constant(std::uint32_t index, std::uint64_t size) const;
  // What a buffer that the model writes starts as.
  Storage initial_state(std::uint64_t group, std::uint32_t index, std::uint64_t size) const;

  // From the program, or else the .ptd of the same name, or else the others in its folder.
  Storage named(const std::string& key);

 private:
  // A file's bytes by their keys.
  struct Keyed {
    std::string name;
    std::shared_ptr<const MappedFile> file;
    std::map<std::string_view, Bytes> entries;
  };

  Storage in_segment(const flat::Table& offsets, std::uint32_t index, std::uint64_t size) const;
  Storage find_beside(const std::string& key);
  // Each tier is opened when a key is first sought in it.
  const std::vector<Keyed>& tier(bool has_same_name);
  Keyed open_ptd(const std::filesystem::path& path) const;

  const MappedFile& file_;
  flat::Table program_;
  std::filesystem::path path_;
  flat::Budget& budget_;
  Bytes segments_;
  std::map<std::string_view, Bytes> own_entries_;
  std::map<bool, std::vector<Keyed>> tiers_;
  std::map<std::string, Storage> found_;  // in those, by key
};

}  // namespace pumice::formats::pte
