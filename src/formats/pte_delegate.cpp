#include "formats/pte_delegate.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/host_tensor.h"
#include "formats/pte_calls.h"
#include "formats/pytree.h"
#include "formats/terms.h"

namespace pumice::formats::pte {
namespace {

// Places in the blob's header.
constexpr int kMarkAt = 4, kGraphStartAt = 10, kGraphSizeAt = 14, kBytesStartAt = 18,
              kBytesSizeAt = 22;

// Fields, by their tables.
constexpr int kChain = 1, kValues = 2, kInputs = 3, kOutputs = 4, kConstants = 5;  // the graph
constexpr int kName = 1, kArguments = 2;                                           // a call
constexpr int kKind = 0, kBody = 1;                                                // a value
constexpr int kContent = 0;  // the body of any value but a tensor
constexpr int kDtype = 0, kSizes = 1, kConstant = 2, kOuterDtype = 6;  // a tensor
constexpr int kOffset = 0, kLength = 1, kKey = 2;                      // a constant

enum class Kind : std::uint8_t {
  Absent,
  Null,
  Int,
  Double,
  Bool,
  Tensor,
  Ints,
  Doubles,
  Bools,
  Values,
  String,
  SymInt,
};

constexpr std::uint8_t kUnsetDtype = 127;
constexpr std::uint64_t kFoundByKey = UINT64_MAX;

DType dtype_of(std::uint8_t number) {
  using enum DType;
  constexpr std::array kDtypes{Bool, UInt8, Int8, Int32, Float16, Float32, Float64, Int64};
  check(number < kDtypes.size(), Fault::Unsupported, "the delegate's dtype {} is not known",
        number);
  return kDtypes[number];
}

TensorType type_of(const flat::Table& tensor) {
  const std::vector<std::uint32_t> sizes = tensor.numbers<std::uint32_t>(kSizes);
  TensorType type{dtype_of(tensor.number<std::uint8_t>(kDtype)), {sizes.begin(), sizes.end()}};
  check_sizes(type.sizes);
  return type;
}

flat::Table graph_in(Bytes blob, flat::Budget& budget) {
  check(flat::has_mark(blob, kMarkAt, "VH00"), Fault::Value,
        "a Vulkan delegate is damaged, or its header is not of the version VH00");
  const Bytes graph = flat::part_of(blob, flat::number_at<std::uint32_t>(blob, kGraphStartAt),
                                    flat::number_at<std::uint32_t>(blob, kGraphSizeAt));
  check(flat::has_mark(graph, kMarkAt, "VK00"), Fault::Value,
        "a Vulkan delegate is damaged, or its graph is not of the version VK00");
  return flat::Table::root(graph, budget);
}

}  // namespace

Delegate::Delegate(Bytes blob, NamedData named_data, flat::Budget& budget)
    : named_data_(std::move(named_data)),
      graph_(graph_in(blob, budget)),
      values_(graph_.tables(kValues)),
      inputs_(graph_.numbers<std::uint32_t>(kInputs)),
      outputs_(graph_.numbers<std::uint32_t>(kOutputs)) {
  check_ports(std::max(inputs_.size(), outputs_.size()));
  if (const auto size = flat::number_at<std::uint64_t>(blob, kBytesSizeAt); size > 0) {
    constant_bytes_ =
        flat::part_of(blob, flat::number_at<std::uint32_t>(blob, kBytesStartAt), size);
  }
}

Declared Delegate::declared(std::int64_t id) const {
  const flat::Table value = values_.at(id, "value");
  return value.number<Kind>(kKind) == Kind::Tensor ? Declared(type_of(value.table(kBody)))
                                                   : std::nullopt;
}

Term Delegate::term(Draft& draft, std::int64_t id, bool may_be_list) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const flat::Table value = values_.at(id, "value");
  const flat::Table body = value.table(kBody);
  switch (value.number<Kind>(kKind)) {
    case Kind::Absent:
      break;
    case Kind::Null:
      return {};
    case Kind::Int:
      return {Scalar(body.number<std::int64_t>(kContent))};
    case Kind::Double:
      return {Scalar(body.number<double>(kContent))};
    case Kind::Bool:
      return {Scalar(body.number<std::uint8_t>(kContent) != 0)};
    case Kind::String:
      return {std::string(body.string(kContent))};
    case Kind::Ints:
      return list_of(body.numbers<std::int64_t>(kContent));
    case Kind::Doubles:
      return list_of(body.numbers<double>(kContent));
    case Kind::Bools:
      return list_of(body.numbers<std::uint8_t>(kContent));
    case Kind::Values: {
      check(may_be_list, Fault::Value, "value {} is a list within a list", id);
      Terms list;
      for (const auto item : body.numbers<std::int32_t>(kContent)) {
        list.push_back(term(draft, item, false));
      }
      return {std::move(list)};
    }
    case Kind::Tensor:
      if (body.number<std::int32_t>(kConstant) >= 0) return known_[id] = constant(draft, body);
      [[fallthrough]];
    case Kind::SymInt:
      fail(Fault::Value, "value {} is used before it is computed", id);
  }
  fail(Fault::Unsupported, "value {} is of a kind that is not known", id);
}

Term Delegate::constant(Draft& draft, const flat::Table& tensor) {
  const TensorType type = type_of(tensor);
  const Dims order = all_dims(std::ssize(type.sizes));
  if (type.bytes() == 0) return draft.weight(type, order, "nothing", {});
  const flat::Table entry =
      graph_.tables(kConstants).at(tensor.number<std::int32_t>(kConstant), "constant");
  const auto offset = entry.number<std::uint64_t>(kOffset);
  if (offset == kFoundByKey) {
    const std::string key(entry.string(kKey));
    return draft.weight(type, order, fmt::format("'{}'", key), named_data_(key));
  }
  const Bytes bytes = flat::part_of(constant_bytes_, offset, entry.number<std::uint64_t>(kLength));
  return draft.weight(type, order, fmt::format("the constant at {}", fmt::ptr(bytes.data())),
                      {bytes.size(), [bytes](const Sink& sink) { sink(0, bytes); }});
}

// The last id is the result, or a list of them.
void Delegate::add_op(Draft& draft, const std::string& op, std::vector<std::int32_t> ids) {
  check(!ids.empty(), Fault::Value, "it has no result");
  std::vector<std::int32_t> result_ids{ids.back()};
  if (const flat::Table last = values_.at(ids.back(), "value");
      last.number<Kind>(kKind) == Kind::Values) {
    result_ids = last.table(kBody).numbers<std::int32_t>(kContent);
  }
  ids.pop_back();
  Terms arguments;
  for (const std::int32_t id : ids) arguments.push_back(term(draft, id));
  std::vector<Declared> types;
  types.reserve(result_ids.size());
  for (const std::int32_t id : result_ids) types.push_back(declared(id));

  const bool is_upload = op == "et_vk::prepack" && arguments.size() == 1 && types.size() == 1;
  const Terms results = is_upload ? arguments : add_call(draft, op, std::move(arguments), types);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Term& known = known_[result_ids[i]];
    if (draft.is_weight(known)) written_.try_emplace(result_ids[i], known);
    known = nameable(results[i]);
  }
}

Terms Delegate::call(Draft& draft, const Terms& inputs) && {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Declared type = declared(inputs_[i]);
    // A tensor of one element may stand for a number.
    const bool is_read = !type && draft.type_of(inputs[i]);
    known_[inputs_[i]] = type      ? draft.cast(inputs[i], type->dtype)
                         : is_read ? draft.add("item", {inputs[i]})
                                   : nameable(inputs[i]);
  }
  for (const flat::Table& step : graph_.tables(kChain).all()) {
    const std::string op = delegate_op(step.string(kName));
    try {
      add_op(draft, op, step.numbers<std::int32_t>(kArguments));
    } catch (const Error& error) {
      fail(error.fault(), "{}: {}", op, error.what());
    }
  }
  Terms outputs;
  for (const std::uint32_t id : outputs_) outputs.push_back(term(draft, id, false));
  for (const auto& [id, buffer] : written_) draft.add("copy_", {buffer, known_.at(id)});
  return outputs;
}

Port Delegate::port(std::string name, std::int64_t id) const {
  Declared type = declared(id);
  if (!type) return {.name = std::move(name), .dtype = DType::Int64, .number = SizeRule()};
  const auto outer = values_.at(id, "value").table(kBody).number(kOuterDtype, kUnsetDtype);
  if (outer != kUnsetDtype) type->dtype = dtype_of(outer);
  return port_of(std::move(name), *type, false);
}

Method Delegate::by_itself(Storages& storages) && {
  Draft draft(storages);
  Interface interface;
  Terms inputs;
  for (const std::uint32_t id : inputs_) {
    const Port& input =
        interface.inputs.emplace_back(port(fmt::format("arg{}", inputs.size()), id));
    Declared type = declared(id);
    if (type) type->dtype = input.dtype;
    inputs.push_back(draft.input(type));
  }
  for (const std::uint32_t id : outputs_) {
    interface.outputs.push_back(port(fmt::format("output.{}", interface.outputs.size()), id));
  }
  for (const Term& result : std::move(*this).call(draft, inputs)) {
    const Port& output = interface.outputs[draft.outputs.size()];
    draft.outputs.push_back(output.number ? result : draft.cast(result, output.dtype));
  }
  return std::move(draft).finish("forward", std::move(interface));
}

}  // namespace pumice::formats::pte
