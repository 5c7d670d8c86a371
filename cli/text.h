// Text for people. Names from a model file are untrusted, and reach a terminal only through here.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::cli {

// With escapes, such as \x1b, for control characters and for bytes that are not UTF-8.
std::string printable(std::string_view text);

// Such as "1.50 MiB" and "2.25 ms".
std::string bytes_text(std::uint64_t bytes);
std::string time_text(double microseconds);

// Indented columns under a title.
class Table {
 public:
  // `alignment` has '<' or '>' for each column.
  Table(std::string_view title, std::string_view alignment);

  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::string title_;
  std::string alignment_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace pumice::cli
