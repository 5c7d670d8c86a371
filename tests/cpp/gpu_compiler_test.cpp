#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"
#include "gpu/compiler.h"
#include "gpu/disk_cache.h"

namespace pumice::gpu {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

ShaderSource shader(std::string_view rest) {
  return {"example", fmt::format("#version 460\nlayout(local_size_x = 96) in;\n{}", rest)};
}

TEST(Compiler, FindsTheWorkgroupWidth) {
  EXPECT_EQ(workgroup_width(compile(shader("void main() {}"))), 96);
}

TEST(Compiler, ShowsTheLineOfAnError) {
  EXPECT_THAT([] { compile(shader("void main() {\n  int x = missing + 1;\n}")); },
              ThrowsMessage<Error>(AllOf(HasSubstr("example"), HasSubstr("undeclared"),
                                         HasSubstr("int x = missing + 1;"))));
}

TEST(Compiler, NamesAMissingInclude) {
  EXPECT_THAT([] { compile(shader("#include \"absent.glsl\"\n")); },
              ThrowsMessage<Error>(HasSubstr("absent.glsl")));
}

class DiskCacheTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  fs::path only_file() const { return fs::directory_iterator(folder)->path(); }

  const fs::path folder = fs::path(testing::TempDir()) / fmt::format("pumice-{}", getpid());
  const DiskCache cache{folder};
  const std::string bytes{"one\ntwo\0three", 13};
};

TEST_F(DiskCacheTest, ReturnsWhatWasStored) {
  EXPECT_EQ(cache.load(1), std::nullopt);
  cache.store(1, bytes);
  EXPECT_EQ(DiskCache(folder).load(1), bytes);
  EXPECT_EQ(cache.load(2), std::nullopt);
}

TEST_F(DiskCacheTest, MissesOnADamagedFileAndReplacesIt) {
  cache.store(1, bytes);
  for (std::uintmax_t at = 0; at < fs::file_size(only_file()); ++at) {
    std::fstream(only_file()).seekp(at).put('#');
    EXPECT_EQ(cache.load(1), std::nullopt) << "changed at " << at;
    cache.store(1, bytes);
    fs::resize_file(only_file(), at);
    EXPECT_EQ(cache.load(1), std::nullopt) << "cut at " << at;
    cache.store(1, bytes);
  }
  EXPECT_EQ(cache.load(1), bytes);
}

TEST_F(DiskCacheTest, DropsOnlyItsOwnFilesThatWereUsedLongestAgo) {
  const DiskCache small(folder, 2500);
  for (const std::uint64_t key : {1, 2, 3}) small.store(key, std::string(1000, 'x'));
  std::ofstream(folder / "notes") << std::string(5000, 'x');
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    fs::last_write_time(file, file.last_write_time() - std::chrono::hours(1));
  }
  EXPECT_TRUE(small.load(1));
  small.store(0, std::string(1000, 'x'));
  EXPECT_TRUE(small.load(0) && small.load(1) && fs::exists(folder / "notes"));
  EXPECT_FALSE(small.load(2) || small.load(3));
}

TEST_F(DiskCacheTest, MissesWhenItCannotWrite) {
  std::ofstream(folder) << "a file where the folder should be";
  cache.store(1, bytes);
  EXPECT_EQ(cache.load(1), std::nullopt);
}

}  // namespace
}  // namespace pumice::gpu
