#include "formats/pte_calls.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "runtime/link.h"

namespace pumice::formats::pte {
namespace {

using Names = std::set<std::string_view>;
using Renamings = std::map<std::string_view, std::string_view>;

// Those whose names are not their op's with "out" added.
const Renamings kKernelOps{{"any.all_out", "any"},
                           {"any.out", "any.dim"},
                           {"arange.start_out", "arange.start_step"},
                           {"as_strided_copy.out", "edge::as_strided_copy"},
                           {"div.out_mode", "div.Tensor_mode"},
                           {"empty.out", "empty.memory_format"},
                           {"max.dim_max", "max.dim"},
                           {"max.unary_out", "max"},
                           {"mean.dtype_out", "mean"},
                           {"mean.out", "mean.dim"},
                           {"min.dim_min", "min.dim"},
                           {"min.unary_out", "min"},
                           {"prod.int_out", "prod.dim_int"},
                           {"sort.values", "sort"},
                           {"sort.values_stable", "sort.stable"},
                           {"sum.IntList_out", "sum.dim_IntList"},
                           {"topk.values", "topk"},
                           {"var.out", "var.dim"},
                           {"quantized_decomposed::choose_qparams.Tensor_out",
                            "quantized_decomposed::choose_qparams.tensor"},
                           {"quantized_decomposed::dequantize_per_tensor.Tensor_out",
                            "quantized_decomposed::dequantize_per_tensor.tensor"},
                           {"quantized_decomposed::quantize_per_tensor.Tensor_out",
                            "quantized_decomposed::quantize_per_tensor.tensor"},
                           {"_local_scalar_dense", "item"},
                           {"executorch_prim::et_view", "reshape"}};

// Some come with no namespace, and the delegate's _weight_int8pack_mm takes more dims than ATen's.
const Renamings kDelegateOps{{"_local_scalar_dense", "item"},
                             {"conv_with_clamp", "et_vk::conv_with_clamp"},
                             {"custom_sdpa", "llama::custom_sdpa"},
                             {"sdpa_with_kv_cache", "llama::sdpa_with_kv_cache"},
                             {"update_cache", "llama::update_cache"},
                             {"update_cache_with_indices", "llama::update_cache_with_indices"},
                             {"_weight_int8pack_mm", "et_vk::linear_q8csw"}};

const Names kNamespaces{"dim_order_ops", "et_vk", "llama", "quantized_decomposed", "torchao"};

// These give their first argument in the result's dtype. How it lies in memory is our choice.
const Names kCopies{"_to_copy",
                    "alias_copy",
                    "clone",
                    "detach_copy",
                    "dim_order_ops::_clone_dim_order",
                    "dim_order_ops::_to_dim_order_copy",
                    "et_copy::_d2h_copy",
                    "et_copy::_h2d_copy",
                    "lift_fresh_copy"};

// These refuse a number that their dtype cannot hold, and the export may have narrowed that dtype.
const Names kStoreNumbers{"clamp",     "constant_pad_nd", "full",
                          "full_like", "hardtanh",        "scalar_tensor"};

// Python's arithmetic on sizes, such as "operator.add" for "add".
std::optional<std::string> arithmetic_op(std::string_view name) {
  for (const std::string_view module : {"operator.", "math."}) {
    if (std::string op = fmt::format("{}{}", module, name); runtime::is_supported(op)) return op;
  }
  return std::nullopt;
}

std::string_view without_end(std::string_view text, std::string_view end) {
  return text.ends_with(end) ? text.substr(0, text.size() - end.size()) : text;
}

Term dtype_term(DType dtype) { return {Scalar(static_cast<int>(dtype))}; }

// A delegate holds None for every dtype.
Term dtype_argument(const Term& given, std::string_view name, std::span<const Declared> results) {
  if (const auto* number = std::get_if<Scalar>(&given.held)) {
    return dtype_term(read_dtype(number->to_int()));
  }
  check(given == Term{}, Fault::Value, "its {} is no dtype", name);
  // No result tells what choose_qparams_affine aims at. The Vulkan runtime has only this.
  if (name == "target_dtype") return dtype_term(DType::Int8);
  if (results.empty()) return {};
  const Declared& result = name == "scale_dtype" ? results.front() : results.back();
  return result ? dtype_term(result->dtype) : Term{};
}

void saturate(Term& term, DType dtype) {
  auto* number = std::get_if<Scalar>(&term.held);
  if (number == nullptr || !std::isfinite(number->to_double())) return;
  if (dtype == DType::Int32 && number->dtype() == DType::Int64) {
    *number = std::clamp<std::int64_t>(number->to_int(), INT32_MIN, INT32_MAX);
  } else if (is_floating(dtype)) {
    *number = std::clamp(number->to_double(), -greatest_finite(dtype), greatest_finite(dtype));
  }
}

// Says whether a dtype was among the arguments.
bool adapt_arguments(const ops::Schema& schema, Terms& arguments,
                     std::span<const Declared> results) {
  bool has_dtype = false;
  for (std::size_t i = 0; i < std::min(arguments.size(), schema.parameters.size()); ++i) {
    const auto& [type, name, default_text] = schema.parameters[i];
    if (type.starts_with("ScalarType")) {
      arguments[i] = dtype_argument(arguments[i], name, results);
      has_dtype = true;
    } else if (type.starts_with("MemoryFormat")) {
      arguments[i] = {};
    } else if (type.starts_with("Scalar") && kStoreNumbers.contains(schema.full_name) &&
               !results.empty() && results[0]) {
      saturate(arguments[i], results[0]->dtype);
    }
  }
  return has_dtype;
}

// Whether an ATen op is sure to give this dtype. Integers are not: an export narrows them.
bool gives_dtype(const Draft& draft, const Terms& arguments, DType dtype) {
  if (!is_floating(dtype)) return dtype == DType::Bool;
  std::set<DType> floats;
  for (const Term& argument : arguments) {
    runtime::for_each_ref(argument, [&](Ref ref) {
      const Declared type = draft.type_of({ref});
      if (type && is_floating(type->dtype)) floats.insert(type->dtype);
    });
  }
  return floats == std::set{dtype};
}

}  // namespace

DType read_dtype(std::int64_t number) {
  static const std::map<std::int64_t, DType> kKnown{
      {0, DType::UInt8}, {1, DType::Int8},     {2, DType::Int16},   {3, DType::Int32},
      {4, DType::Int64}, {5, DType::Float16},  {6, DType::Float32}, {7, DType::Float64},
      {11, DType::Bool}, {15, DType::BFloat16}};
  check(kKnown.contains(number), Fault::Unsupported, "PyTorch's dtype number {} is not supported",
        number);
  return kKnown.at(number);
}

std::string kernel_op(std::string_view name, std::string_view overload) {
  constexpr std::string_view kAten = "aten::";
  constexpr std::string_view kPrimitive = "executorch_prim::";
  if (name.starts_with(kAten)) name.remove_prefix(kAten.size());
  const auto joined = [&](std::string_view end) {
    return end.empty() || end == "default" ? std::string(name) : fmt::format("{}.{}", name, end);
  };
  if (const auto known = kKernelOps.find(joined(overload)); known != kKernelOps.end()) {
    return std::string(known->second);
  }
  if (name.starts_with(kPrimitive)) {
    name.remove_prefix(kPrimitive.size());
    return name.starts_with("sym_") ? joined("") : arithmetic_op(name).value_or(joined("Scalar"));
  }
  if (overload != "out") return joined(without_end(overload, "_out"));
  const bool is_on_tensors =
      !runtime::is_supported(joined("")) && runtime::is_supported(joined("Tensor"));
  return joined(is_on_tensors ? "Tensor" : "");
}

std::string delegate_op(std::string_view name) {
  const std::size_t dot = name.find('.');
  if (dot == std::string_view::npos) return arithmetic_op(name).value_or(std::string(name));
  const std::string_view head = name.substr(0, dot);
  const std::string_view rest = without_end(name.substr(dot + 1), ".default");
  if (kNamespaces.contains(head)) return fmt::format("{}::{}", head, rest);
  name = head == "aten" ? rest : without_end(name, ".default");
  return std::string(kDelegateOps.contains(name) ? kDelegateOps.at(name) : name);
}

void add_tensor_options(const std::string& op, Terms& arguments) {
  constexpr int kOptions = 4;
  const ops::Operator* found = runtime::resolve(op).op;
  if (found == nullptr) return;
  const auto& parameters = found->schema.parameters;
  const auto layout = std::ranges::find(parameters, "layout", &ops::Schema::Parameter::name);
  const std::int64_t first = layout - parameters.begin() - 1;
  if (layout == parameters.end() || first < 0 || first > std::ssize(arguments)) return;
  arguments.insert(arguments.begin() + first, kOptions, Term{});
}

Terms add_call(Draft& draft, std::string op, Terms arguments, std::span<const Declared> results) {
  const bool is_unary = !arguments.empty() && results.size() == 1;
  if (is_unary && kCopies.contains(op)) {
    check(results[0].has_value(), Fault::Value, "its result is no tensor");
    return {draft.copy(arguments[0], results[0]->dtype)};
  }
  if (is_unary && op == "et_vk::select_as_symint") {
    return {draft.add("item", {draft.add("select.int", std::move(arguments))})};
  }
  if (is_unary && op == "dim_order_ops::_empty_dim_order") {
    op = "zeros";
    arguments = {arguments[0], {}};
  }

  const runtime::Statement statement = runtime::resolve(op);
  if (statement.op == nullptr) return draft.add_all(std::move(op), std::move(arguments), results);
  const bool has_dtype = adapt_arguments(statement.op->schema, arguments, results);
  const bool is_aten = !op.contains("::");
  std::vector<Declared> sure(results.begin(), results.end());
  for (Declared& type : sure) {
    const bool is_sure = !type || statement.is_in_place || statement.op->returns_view ||
                         (is_aten && (has_dtype || gives_dtype(draft, arguments, type->dtype)));
    if (!is_sure) type.reset();
  }
  Terms terms = draft.add_all(std::move(op), std::move(arguments), sure);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (sure[i] == results[i]) continue;
    terms[i] = draft.add("to.dtype", {terms[i], dtype_term(results[i]->dtype)}, results[i]);
  }
  return terms;
}

}  // namespace pumice::formats::pte
