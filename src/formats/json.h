// Read-only JSON. Whatever is missing or of another type throws Fault::Value, and names its key.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace boost::json {
class value;  // NOLINT(readability-identifier-naming): Boost's name
}

namespace pumice::formats {

// A part of a JsonDocument, which must outlive it.
class Json {
 public:
  // The key that holds it, or that holds its list.
  std::string_view key() const { return key_; }

  bool is_null() const;
  bool is_string() const;
  bool is_integer() const;
  bool is_list() const;

  bool boolean() const;
  std::int64_t integer() const;
  // Also "Infinity", "-Infinity" and "NaN".
  double real() const;
  std::string_view string() const;
  std::vector<Json> items() const;
  std::vector<Json> members() const;

  Json operator[](std::string_view key) const;
  // Empty if the member is missing or null, or this is no object.
  std::optional<Json> find(std::string_view key) const;
  // The one member of a tagged union. Its key is the tag.
  Json chosen() const;
  // The same value, as if `key` held it.
  Json under(std::string_view key) const { return {*value_, key}; }

 private:
  friend class JsonDocument;
  Json(const boost::json::value& value, std::string_view key) : value_(&value), key_(key) {}

  void expect(bool ok, std::string_view what) const;

  const boost::json::value* value_;
  std::string_view key_;
};

class JsonDocument {
 public:
  // `name` is for errors, and must outlive the document.
  JsonDocument(std::string_view text, std::string_view name);
  ~JsonDocument();

  Json root() const { return {*value_, name_}; }

 private:
  std::unique_ptr<boost::json::value> value_;
  std::string_view name_;
};

}  // namespace pumice::formats
