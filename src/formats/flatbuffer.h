// Reads FlatBuffers with no generated code. Every access is checked, and damage throws
// Fault::Value.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/limits.h"
#include "formats/mapped_file.h"

namespace pumice::formats::flat {

Bytes part_of(Bytes bytes, std::uint64_t offset, std::uint64_t size);

// Whether these characters are at the offset.
bool has_mark(Bytes bytes, std::uint64_t offset, std::string_view mark);

template <class T>
T number_at(Bytes bytes, std::uint64_t offset) {
  T value;
  std::memcpy(&value, part_of(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

// Counts what is read. Tables can share their parts, so a small file could ask for endless work.
class Budget {
 public:
  void spend(std::uint64_t reads);

 private:
  std::uint64_t left_ = kMostFlatbufferReads;
};

class Tables;

// A field is its position in the schema's table, where a union takes two: its tag, then its value.
// One that is absent reads as zero or as empty.
class Table {
 public:
  static Table root(Bytes buffer, Budget& budget);

  template <class T>
  T number(int field, T absent = {}) const {
    const std::optional<std::uint64_t> place = find(field);
    return place ? number_at<T>(buffer_, *place) : absent;
  }

  template <class T>
  std::vector<T> numbers(int field) const {
    const Bytes all = elements(field, sizeof(T));
    budget_->spend(all.size() / sizeof(T));
    std::vector<T> values(all.size() / sizeof(T));
    if (!all.empty()) std::memcpy(values.data(), all.data(), all.size());
    return values;
  }

  // One of such a vector.
  template <class T>
  T number_in(int field, std::uint32_t index) const {
    return number_at<T>(elements(field, sizeof(T)), std::uint64_t{index} * sizeof(T));
  }

  Bytes bytes(int field) const { return elements(field, 1); }
  std::string_view string(int field) const;
  bool has(int field) const { return find(field).has_value(); }
  Table table(int field) const;
  Tables tables(int field) const;

 private:
  friend class Tables;
  Table(Bytes buffer, Budget* budget, std::optional<std::uint64_t> start);

  std::optional<std::uint64_t> find(int field) const;
  std::uint64_t follow(std::uint64_t place) const;
  Bytes elements(int field, std::uint64_t element_bytes) const;

  Bytes buffer_;
  Budget* budget_;
  std::uint64_t start_ = 0;
  Bytes places_;  // of the fields, from start_
};

class Tables {
 public:
  std::int64_t size() const { return static_cast<std::int64_t>(offsets_.size() / 4); }
  // `what` is for the error, should there be no such table.
  Table at(std::int64_t index, std::string_view what) const;
  std::vector<Table> all() const;

 private:
  friend class Table;
  Tables(const Table& owner, Bytes offsets) : owner_(owner), offsets_(offsets) {}

  Table owner_;
  Bytes offsets_;
};

}  // namespace pumice::formats::flat
