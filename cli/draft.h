// Files that appear whole or not at all.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <span>

namespace pumice::cli {

// Refuses a path that is one of `sources`, and one that renaming would destroy, such as a link or
// a device.
void check_replaceable(const std::filesystem::path& path,
                       std::span<const std::filesystem::path> sources);

// A file beside its target. Unless it is committed, it is removed.
class Draft {
 public:
  // Makes the folder, if it is missing.
  explicit Draft(std::filesystem::path target);
  Draft(const Draft&) = delete;
  ~Draft();

  void write(const std::function<void(std::ostream&)>& content) const;
  void commit() const;

 private:
  void check_success(std::error_code problem) const;

  std::filesystem::path target_;
  std::filesystem::path path_;
};

}  // namespace pumice::cli
