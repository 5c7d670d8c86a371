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

TEST_F(DiskCacheTest, MissesWhenItCannotWrite) {
  std::ofstream(folder) << "a file where the folder should be";
  cache.store(1, bytes);
  EXPECT_EQ(cache.load(1), std::nullopt);
}

}  // namespace
}  // namespace pumice::gpu
