#include "text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace pumice::cli {
namespace {

// A longer cell pushes its own row aside, so that one long name does not pad every row.
constexpr std::size_t kWidestColumn = 60;

}  // namespace

std::string printable(std::string_view text) {
  // fmt knows which characters print. It also quotes, and escapes quotes and backslashes.
  const std::string quoted = fmt::format("{:?}", text);
  std::string result;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\')) ++i;
    result += quoted[i];
  }
  return result;
}

std::string bytes_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.2f} {}", value, kUnits[unit]);
}

std::string time_text(double microseconds) {
  if (microseconds < 1e3) return fmt::format("{:.1f} us", microseconds);
  if (microseconds < 1e6) return fmt::format("{:.2f} ms", microseconds / 1e3);
  return fmt::format("{:.2f} s", microseconds / 1e6);
}

Table::Table(std::string_view title, std::string_view alignment)
    : title_(printable(title)), alignment_(alignment), widths_(alignment.size()) {}

void Table::add(std::vector<std::string> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = printable(cells[i]);
    widths_.at(i) = std::clamp(cells[i].size(), widths_.at(i), kWidestColumn);
  }
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  fmt::print("{}\n", title_);
  for (const std::vector<std::string>& cells : rows_) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      line += alignment_[i] == '<' ? fmt::format("  {:<{}}", cells[i], widths_[i])
                                   : fmt::format("  {:>{}}", cells[i], widths_[i]);
    }
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

}  // namespace pumice::cli
