#include "formats/pt2_schema.h"

#include <map>

#include "base/error.h"

namespace pumice::formats::pt2 {
namespace {

constexpr std::int64_t kStrided = 7;

// A symbolic number holds a name or else a plain number.
Json unwrap(const Json& argument) {
  const std::string_view tag = argument.key();
  const bool is_union = tag == "as_sym_int" || tag == "as_sym_float" || tag == "as_sym_bool" ||
                        tag == "as_optional_tensor";
  return is_union ? argument.chosen() : argument;
}

}  // namespace

DType read_dtype(const Json& number) {
  static const std::map<std::int64_t, DType> kKnown{
      {1, DType::UInt8},      {2, DType::Int8},    {3, DType::Int16},    {4, DType::Int32},
      {5, DType::Int64},      {6, DType::Float16}, {7, DType::Float32},  {8, DType::Float64},
      {10, DType::Complex64}, {12, DType::Bool},   {13, DType::BFloat16}};
  static const std::map<std::int64_t, std::string_view> kLacking{
      {9, "complex32"},    {11, "complex128"},      {28, "uint16"},         {29, "float8_e4m3fn"},
      {30, "float8_e5m2"}, {31, "float8_e4m3fnuz"}, {32, "float8_e5m2fnuz"}};
  const std::int64_t code = number.integer();
  if (kKnown.contains(code)) return kKnown.at(code);
  check(kLacking.contains(code), Fault::Unsupported, "dtype number {} is not known", code);
  fail(Fault::Unsupported, "dtype {} is not supported", kLacking.at(code));
}

void check_strided(const Json& number) {
  check(number.integer() == kStrided, Fault::Unsupported,
        "only strided tensors are supported, not sparse or other layouts");
}

std::optional<std::string_view> read_name(const Json& argument) {
  const Json value = unwrap(argument);
  if (value.key() == "as_tensor") return value["name"].string();
  if (value.key() == "as_name") return value.string();
  return std::nullopt;
}

std::optional<Tree::Literal> read_literal(const Json& argument) {
  const Json value = unwrap(argument);
  if (value.key() == "as_none") return Tree::Literal();
  if (value.key() == "as_int") return Scalar(value.integer());
  if (value.key() == "as_float") return Scalar(value.real());
  if (value.key() == "as_bool") return Scalar(value.boolean());
  if (value.key() == "as_string") return std::string(value.string());
  return std::nullopt;
}

}  // namespace pumice::formats::pt2
