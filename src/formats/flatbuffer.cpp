#include "formats/flatbuffer.h"

#include <bit>

#include "base/error.h"

namespace pumice::formats::flat {

static_assert(std::endian::native == std::endian::little, "numbers are read as they lie");

Bytes part_of(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  check(offset <= bytes.size() && size <= bytes.size() - offset, Fault::Value,
        "the file is damaged or cut short: it asks for {} bytes at {}, in a part of {}", size,
        offset, bytes.size());
  return bytes.subspan(offset, size);
}

bool has_mark(Bytes bytes, std::uint64_t offset, std::string_view mark) {
  return offset + mark.size() <= bytes.size() &&
         std::memcmp(bytes.data() + offset, mark.data(), mark.size()) == 0;
}

void Budget::spend(std::uint64_t reads) {
  check(reads <= left_, Fault::Value, "its graphs pass the limit of {} values",
        kMostFlatbufferReads);
  left_ -= reads;
}

Table Table::root(Bytes buffer, Budget& budget) {
  return {buffer, &budget, number_at<std::uint32_t>(buffer, 0)};
}

// A table starts with the distance back to a list of 16-bit numbers: the list's own size, the
// table's, and the place of each field.
Table::Table(Bytes buffer, Budget* budget, std::optional<std::uint64_t> start)
    : buffer_(buffer), budget_(budget), start_(start.value_or(0)) {
  budget->spend(1);
  if (!start) return;
  const std::uint64_t list = *start - number_at<std::int32_t>(buffer, *start);
  places_ = part_of(buffer, list, number_at<std::uint16_t>(buffer, list));
}

std::optional<std::uint64_t> Table::find(int field) const {
  const std::uint64_t entry = 4 + 2 * static_cast<std::uint64_t>(field);
  if (entry + 2 > places_.size()) return std::nullopt;
  const auto place = number_at<std::uint16_t>(places_, entry);
  return place != 0 ? std::optional(start_ + place) : std::nullopt;
}

std::uint64_t Table::follow(std::uint64_t place) const {
  return place + number_at<std::uint32_t>(buffer_, place);
}

Bytes Table::elements(int field, std::uint64_t element_bytes) const {
  const std::optional<std::uint64_t> place = find(field);
  if (!place) return {};
  const std::uint64_t start = follow(*place);
  return part_of(buffer_, start + 4, number_at<std::uint32_t>(buffer_, start) * element_bytes);
}

std::string_view Table::string(int field) const {
  const Bytes text = bytes(field);
  budget_->spend(text.size() / 8);
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

Table Table::table(int field) const {
  const std::optional<std::uint64_t> place = find(field);
  return {buffer_, budget_, place ? std::optional(follow(*place)) : std::nullopt};
}

Tables Table::tables(int field) const { return {*this, elements(field, 4)}; }

Table Tables::at(std::int64_t index, std::string_view what) const {
  check(0 <= index && index < size(), Fault::Value,
        "the file is damaged: it asks for {} {}, and has {}", what, index, size());
  const std::uint64_t first = offsets_.data() - owner_.buffer_.data();
  return {owner_.buffer_, owner_.budget_, owner_.follow(first + 4 * index)};
}

std::vector<Table> Tables::all() const {
  owner_.budget_->spend(size());
  std::vector<Table> tables;
  tables.reserve(size());
  for (std::int64_t i = 0; i < size(); ++i) tables.push_back(at(i, "table"));
  return tables;
}

}  // namespace pumice::formats::flat
