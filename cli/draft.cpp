#include "draft.h"

#include <cerrno>
#include <fstream>
#include <random>

#include "base/error.h"

namespace pumice::cli {

namespace fs = std::filesystem;

void check_replaceable(const fs::path& path, std::span<const fs::path> sources) {
  // Resolved, since "new/../x.npy" comes to be "x.npy" once its folder is made.
  const fs::path actual = fs::weakly_canonical(fs::absolute(path).parent_path()) / path.filename();
  const fs::file_status status = fs::symlink_status(actual);
  check(path.has_filename() && (!fs::exists(status) || fs::is_regular_file(status)), Fault::Value,
        "cannot write {}: it is a link, a folder or a device", path.string());
  for (const fs::path& source : sources) {
    check(!fs::exists(status) || !fs::equivalent(actual, source), Fault::Value,
          "writing {} would replace {}, which this command reads", path.string(), source.string());
  }
}

Draft::Draft(fs::path target) : target_(std::move(target)) {
  const fs::path folder = fs::absolute(target_).parent_path();
  std::error_code problem;
  fs::create_directories(folder, problem);
  check_success(problem);
  std::random_device random;
  path_ = folder / fmt::format(".pumice-{:08x}{:08x}", random(), random());
}

Draft::~Draft() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void Draft::write(const std::function<void(std::ostream&)>& content) const {
  std::ofstream out(path_, std::ios::binary);
  if (out) content(out);
  out.close();
  if (!out) check_success({errno != 0 ? errno : EIO, std::generic_category()});
}

void Draft::commit() const {
  std::error_code problem;
  fs::rename(path_, target_, problem);
  check_success(problem);
}

void Draft::check_success(std::error_code problem) const {
  check(!problem, "cannot write {}: {}", target_.string(), problem.message());
}

}  // namespace pumice::cli
