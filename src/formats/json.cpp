#include "formats/json.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <limits>

#include "base/error.h"
#include "formats/limits.h"

namespace pumice::formats {

namespace json = boost::json;

void Json::expect(bool ok, std::string_view what) const {
  check(ok, Fault::Value, "\"{}\" should hold {}", key_, what);
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_integer() const { return value_->is_int64(); }
bool Json::is_list() const { return value_->is_array(); }

bool Json::boolean() const {
  expect(value_->is_bool(), "true or false");
  return value_->get_bool();
}

std::int64_t Json::integer() const {
  expect(is_integer(), "an integer of 64 bits");
  return value_->get_int64();
}

double Json::real() const {
  if (value_->is_number()) return value_->to_number<double>();
  const std::string_view name = is_string() ? string() : "";
  if (name == "NaN") return std::numeric_limits<double>::quiet_NaN();
  expect(name == "Infinity" || name == "-Infinity", "a number");
  return (name == "Infinity" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

std::string_view Json::string() const {
  expect(is_string(), "a string");
  return value_->get_string();
}

std::vector<Json> Json::items() const {
  expect(is_list(), "a list");
  std::vector<Json> items;
  items.reserve(value_->get_array().size());
  for (const json::value& item : value_->get_array()) items.push_back({item, key_});
  return items;
}

std::vector<Json> Json::members() const {
  expect(value_->is_object(), "an object");
  std::vector<Json> members;
  members.reserve(value_->get_object().size());
  for (const auto& member : value_->get_object()) members.push_back({member.value(), member.key()});
  return members;
}

Json Json::operator[](std::string_view key) const {
  expect(value_->is_object(), "an object");
  const std::optional<Json> member = find(key);
  check(member.has_value(), Fault::Value, "\"{}\" lacks \"{}\"", key_, key);
  return *member;
}

std::optional<Json> Json::find(std::string_view key) const {
  const json::object* object = value_->if_object();
  if (object == nullptr) return std::nullopt;
  const auto* member = object->find(key);
  if (member == object->end() || member->value().is_null()) return std::nullopt;
  return Json(member->value(), member->key());
}

Json Json::chosen() const {
  expect(value_->is_object() && value_->get_object().size() == 1, "an object of one member");
  const json::key_value_pair& member = *value_->get_object().begin();
  return {member.value(), member.key()};
}

JsonDocument::JsonDocument(std::string_view text, std::string_view name) : name_(name) {
  json::parse_options options;
  options.max_depth = 8 * kMostNesting + 16;  // a nested graph takes seven levels
  options.numbers = json::number_precision::precise;
  options.allow_infinity_and_nan = true;
  options.allow_invalid_utf16 = true;  // Python writes file names in stack traces so
  boost::system::error_code problem;
  value_ = std::make_unique<json::value>(
      json::parse(text, problem, json::make_shared_resource<json::monotonic_resource>(), options));
  check(!problem, Fault::Value, "{} is not valid JSON: {}", name, problem.message());
}

JsonDocument::~JsonDocument() = default;

}  // namespace pumice::formats
