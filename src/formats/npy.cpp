#include "formats/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "formats/limits.h"

namespace pumice::formats::npy {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint64_t kMostHeaderBytes = 1 << 20;
constexpr std::int64_t kDataAlignment = 64;
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

using Code = std::pair<std::string_view, DType>;
constexpr std::array<Code, 9> kCodes{{
    {"b1", DType::Bool},
    {"u1", DType::UInt8},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
}};

struct Element {
  DType dtype;
  bool is_swapped;
};

// Of a string such as "<f4".
Element parse_element(std::string_view descr) {
  const bool has_order = descr.find_first_of("<>|=") == 0;
  const std::string_view code = descr.substr(has_order ? 1 : 0);
  check(!code.starts_with('O'), Fault::Type,
        "it holds pickled Python objects, which are never loaded: save an array of numbers");
  const auto found = std::ranges::find(kCodes, code, &Code::first);
  check(found != kCodes.end(), Fault::Type,
        "its dtype '{:.32}' is not supported: convert it to bool, uint8, a signed integer, "
        "float16, float32 or float64",
        descr);
  return {found->second, descr.starts_with(kNativeOrder == '<' ? '>' : '<')};
}

struct Header {
  Element element;
  bool is_fortran;
  Shape sizes;
};

// A header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<Element> element;
    std::optional<bool> is_fortran;
    std::optional<Shape> sizes;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        check(!take("["), Fault::Type, "it holds records with fields: save each field apart");
        element = parse_element(string());
      } else if (key == "fortran_order") {
        is_fortran = boolean();
      } else {
        check(key == "shape", Fault::Value, "its header has the unknown key '{:.32}'", key);
        sizes = shape();
      }
    });
    skip_spaces();
    require(rest_.empty(), "the end");
    check(element.has_value(), Fault::Value, "its header lacks 'descr'");
    check(is_fortran.has_value(), Fault::Value, "its header lacks 'fortran_order'");
    check(sizes.has_value(), Fault::Value, "its header lacks 'shape'");
    return {*element, *is_fortran, *sizes};
  }

 private:
  void sequence(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  Shape shape() {
    Shape sizes;
    sequence("(", ")", [&] {
      check(std::ssize(sizes) < kMostDims, Fault::Value, "its shape passes the limit of {} dims",
            kMostDims);
      sizes.push_back(integer());
    });
    check_sizes(sizes);
    return sizes;
  }

  std::int64_t integer() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    require(problem == std::errc(), "an integer of 64 bits");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // Python 2's long
    return value;
  }

  bool boolean() {
    if (take("True")) return true;
    require(take("False"), "True or False");
    return false;
  }

  std::string_view string() {
    take("u");  // Python 2's unicode
    require(rest_.find_first_of("'\"") == 0, "a string");
    const std::size_t end = rest_.find(rest_[0], 1);
    require(end != std::string_view::npos, "a string that ends");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(take(token), fmt::format("'{}'", token)); }

  void require(bool ok, std::string_view expected) const {
    check(ok, Fault::Value, "its header is damaged: expected {} at {:?}", expected,
          rest_.substr(0, 24));
  }

  std::string_view rest_;
};

// A stream that knows how much is left, so that a size is checked before it is allocated.
class Source {
 public:
  explicit Source(std::istream& in) : in_(in) {
    const std::streampos start = in.tellg();
    left_ = in.seekg(0, std::ios::end).tellg() - start;
    check(in.seekg(start).good(), Fault::Value, "cannot tell the size of the file");
  }

  std::uint64_t left() const { return left_; }

  void require(std::uint64_t bytes, std::string_view what) const {
    check(bytes <= left_, Fault::Value, "it is truncated: {} needs {} bytes, and {} are left", what,
          bytes, left_);
  }

  void read(void* to, std::uint64_t bytes) {
    in_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes));
    check(in_.good(), Fault::Value, "reading stopped after {} of {} bytes", in_.gcount(), bytes);
    left_ -= bytes;
  }

  std::string text(std::uint64_t bytes) {
    require(bytes, "its header");
    std::string result(bytes, '\0');
    read(result.data(), bytes);
    return result;
  }

  std::uint64_t little_endian(int bytes) {
    std::uint64_t value = 0;
    for (int i = 0; const unsigned char byte : text(bytes)) value |= std::uint64_t{byte} << 8 * i++;
    return value;
  }

 private:
  std::istream& in_;
  std::uint64_t left_;
};

Header read_header(Source& source) {
  check(source.left() > 0, Fault::Value, "the file is empty");
  const std::string magic = source.text(std::min<std::uint64_t>(kMagic.size(), source.left()));
  check(!magic.starts_with("PK"), Fault::Value,
        "it is a zip archive, such as .npz or .pt: save each array with numpy.save");
  check(kMagic.starts_with(magic), Fault::Value, "it is not a .npy file, as numpy.save writes");
  const std::uint64_t major = source.little_endian(1);
  const std::uint64_t minor = source.little_endian(1);
  check(major >= 1 && major <= 3 && minor == 0, Fault::Value,
        "its format is version {}.{}, and only 1.0, 2.0 and 3.0 are known", major, minor);
  const std::uint64_t length = source.little_endian(major == 1 ? 2 : 4);
  check(length <= kMostHeaderBytes, Fault::Value, "its header claims {} bytes, and the limit is {}",
        length, kMostHeaderBytes);
  return HeaderParser(source.text(length)).parse();
}

// Gives each element the bytes that kernels expect.
void normalise(const HostArray& array, bool is_swapped) {
  const std::span bytes(array.data.get(), array.bytes());
  const int size = size_of(array.dtype);
  if (array.dtype == DType::Bool) {
    // A view of other bytes may hold any value, and NumPy takes all but zero as true.
    for (std::byte& byte : bytes) byte = std::min(byte, std::byte{1});
  } else if (is_swapped) {
    for (auto at = bytes.begin(); at != bytes.end(); at += size) std::reverse(at, at + size);
  }
}

HostArray from_column_major(const HostArray& stored) {
  Dims order = all_dims(std::ssize(stored.sizes));
  std::ranges::reverse(order);
  HostArray array(stored.dtype, stored.sizes);
  copy_elements(array.dtype, array.data.get(), Layout::contiguous(array.sizes), stored.data.get(),
                Layout::dense(stored.sizes, order));
  return array;
}

}  // namespace

HostArray read(std::istream& in) {
  Source source(in);
  const auto [element, is_fortran, sizes] = read_header(source);
  source.require(numel(sizes) * size_of(element.dtype), fmt::format("{}{}", element.dtype, sizes));
  HostArray array(element.dtype, sizes);
  source.read(array.data.get(), array.bytes());
  normalise(array, element.is_swapped);
  if (is_fortran) return from_column_major(array);
  return array;
}

HostArray load(const std::filesystem::path& path) {
  try {
    std::error_code problem;
    const bool is_regular = std::filesystem::is_regular_file(path, problem);
    check(!problem, Fault::Value, "cannot open the file: {}", problem.message());
    check(is_regular, Fault::Value, "it is not a regular file");
    std::ifstream in(path, std::ios::binary);
    if (!in) fail(Fault::Value, "cannot open the file: {}", std::generic_category().message(errno));
    return read(in);
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", path.string(), error.what());
  }
}

void write(std::ostream& out, const HostArray& array) {
  const auto code = std::ranges::find(kCodes, array.dtype, &Code::second);
  check(code != kCodes.end(), Fault::Type, "NumPy has no {}", array.dtype);
  check_sizes(array.sizes);  // so the header fits version 1.0
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(array.dtype) == 1 ? '|' : kNativeOrder, code->first,
                  fmt::join(array.sizes, ", "), array.sizes.size() == 1 ? "," : "");
  const std::int64_t start = std::ssize(kMagic) + 4;  // after the version and the length
  header.resize(round_up(start + std::ssize(header) + 1, kDataAlignment) - start, ' ');
  header.back() = '\n';
  out << kMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
      << static_cast<char>(header.size() / 256) << header;
  out.write(reinterpret_cast<const char*>(array.data.get()),
            static_cast<std::streamsize>(array.bytes()));
}

}  // namespace pumice::formats::npy
