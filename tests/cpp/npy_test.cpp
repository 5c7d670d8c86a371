// Headers that today's NumPy does not write. test_cli.py holds the comparisons with NumPy.
#include "formats/npy.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "base/error.h"

namespace pumice::formats::npy {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string file(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header + data;
}

std::string header(std::string_view descr, std::string_view shape) {
  return fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}\n", descr, shape);
}

HostArray parse(const std::string& bytes) {
  std::istringstream in(bytes);
  return read(in);
}

std::string data_of(const HostArray& array) {
  return {reinterpret_cast<const char*>(array.data.get()), array.bytes()};
}

void expect_refused(const std::string& bytes, const char* cause) {
  EXPECT_THAT([&] { parse(bytes); }, ThrowsMessage<Error>(HasSubstr(cause)));
}

TEST(Npy, ReadsHeadersOfOtherWriters) {
  for (const std::string& text : {
           header("'|u1'", "(2L, 3L)"),
           header("u'u1'", "(2, 3,)") + std::string(4000, ' '),
           R"({"shape":(2,3),"fortran_order":False,"descr":"=u1"})"s,
       }) {
    const HostArray array = parse(file(text, "abcdef"));
    EXPECT_EQ(array.dtype, DType::UInt8);
    EXPECT_EQ(array.sizes, Shape({2, 3}));
    EXPECT_EQ(data_of(array), "abcdef");
  }
}

TEST(Npy, MakesEveryTrueByteOne) {
  EXPECT_EQ(data_of(parse(file(header("'|b1'", "(4,)"), "\0\1\2\xff"s))), "\0\1\1\1"s);
}

TEST(Npy, ReadsArraysThatWereSavedInTurn) {
  std::stringstream stream;
  write(stream, parse(file(header("'|u1'", "(2,)"), "ab")));
  write(stream, parse(file(header("'|u1'", "()"), "c")));
  EXPECT_EQ(data_of(read(stream)), "ab");
  EXPECT_EQ(data_of(read(stream)), "c");
}

TEST(Npy, RefusesAbsurdSizesBeforeAllocating) {
  const auto with_shape = [](std::string_view shape) { return file(header("'<f8'", shape)); };
  expect_refused(with_shape("(1000000, 1000000)"), "needs 8000000000000 bytes, and 0 are left");
  expect_refused(with_shape("(4294967296, 4294967296)"), "passes the limit");
  expect_refused(with_shape("(0, 9223372036854775807, 2)"), "passes the limit");
  expect_refused(with_shape("(99999999999999999999,)"), "an integer of 64 bits");
  expect_refused(with_shape("(-1, -1)"), "negative");
  expect_refused(with_shape(fmt::format("({})", fmt::join(std::vector(65, 1), ","))), "64 dims");
  expect_refused("\x93NUMPY\2\0\xff\xff\xff\xff"s, "header claims 4294967295 bytes");
}

TEST(Npy, NamesWhatIsWrongWithAHeader) {
  expect_refused("", "empty");
  expect_refused("1,2,3\n", "not a .npy file");
  expect_refused("\x93NUMPY\4\0"s, "version 4.0");
  expect_refused(file("{'descr': '<f4', 'shape': ()}"), "lacks 'fortran_order'");
  expect_refused(file("{'descr': '<f4', 'strides': ()}"), "unknown key 'strides'");
  expect_refused(file("{'fortran_order': 0}"), "True or False");
  expect_refused(file("{'descr"), "a string that ends");
  expect_refused(file(header("'<f4'", "(2.5,)")), "expected ')'");
  expect_refused(file(header("'<f4'", "()") + "x"), "expected the end");
  expect_refused(file(header("''", "()")), "dtype '' is not supported");
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string whole = file(header("'>i2'", "(2, 2)"), "abcdefgh");
  for (std::size_t size = 1; size < whole.size(); ++size) {
    expect_refused(whole.substr(0, size), "truncated");
  }
}

TEST(Npy, NeverReturnsMoreThanADamagedFileHolds) {
  const std::string whole = file(header("'>i2'", "(2, 3)"), "abcdefghijkl");
  std::mt19937 random(0);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      EXPECT_LE(parse(bytes).bytes(), 12U);
    } catch (const Error& error) {
      EXPECT_THAT(error.fault(), testing::AnyOf(Fault::Value, Fault::Type));
    }
  }
}

TEST(Npy, RefusesToWriteBfloat16) {
  std::ostringstream out;
  EXPECT_THAT([&] { write(out, HostArray(DType::BFloat16, {0})); },
              ThrowsMessage<Error>(HasSubstr("bfloat16")));
}

}  // namespace
}  // namespace pumice::formats::npy
