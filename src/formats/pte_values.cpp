#include "formats/pte_values.h"

#include <algorithm>

#include "base/error.h"
#include "formats/host_tensor.h"
#include "formats/pte_calls.h"
#include "formats/terms.h"

namespace pumice::formats::pte {
namespace {

// Fields, by their tables.
constexpr int kKind = 0, kBody = 1;  // a value
constexpr int kContent = 0;          // the body of any value but a tensor
constexpr int kDtype = 0, kSizes = 2, kOrder = 3, kDataIndex = 5, kAllocation = 6, kDynamism = 8,
              kExtra = 9;                                   // a tensor
constexpr int kArena = 0, kOffsetLow = 1, kOffsetHigh = 2;  // its allocation
constexpr int kStateGroup = 0, kName = 1, kIsExternal = 2;  // its extra facts

enum class Kind : std::uint8_t {
  Absent,
  Null,
  Int,
  Bool,
  Double,
  Tensor,
  String,
  Ints,
  Doubles,
  Bools,
  Tensors,
  OptionalTensors,
};

enum class Dynamism : std::uint8_t { Static, Bounded, Unbounded };

// Where share_mutable_buffers puts the state that all methods see.
constexpr std::uint32_t kSharedArena = 2;

TensorType type_of(const flat::Table& tensor) {
  const std::vector<std::int32_t> sizes = tensor.numbers<std::int32_t>(kSizes);
  TensorType type{read_dtype(tensor.number<std::int8_t>(kDtype)), {sizes.begin(), sizes.end()}};
  check_sizes(type.sizes);
  return type;
}

Dims order_of(const flat::Table& tensor, const TensorType& type) {
  const std::vector<std::uint8_t> listed = tensor.numbers<std::uint8_t>(kOrder);
  const Dims order(listed.begin(), listed.end());
  const Dims dims = all_dims(std::ssize(type.sizes));
  check(std::ranges::is_permutation(dims, order), Fault::Value,
        "{} is no order for a tensor of sizes {}", order, type.sizes);
  return order;
}

}  // namespace

std::optional<Values::Address> Values::address_of(const flat::Table& tensor) {
  // An empty tensor may have the address of any other.
  if (!tensor.has(kAllocation) || type_of(tensor).bytes() == 0) return std::nullopt;
  const flat::Table place = tensor.table(kAllocation);
  return Address{place.number<std::uint32_t>(kArena),
                 std::uint64_t{place.number<std::uint32_t>(kOffsetHigh)} << 32 |
                     place.number<std::uint32_t>(kOffsetLow)};
}

Declared Values::declared(std::int64_t id) const {
  const flat::Table value = values_.at(id, "value");
  return value.number<Kind>(kKind) == Kind::Tensor ? Declared(type_of(value.table(kBody)))
                                                   : std::nullopt;
}

std::optional<Port> Values::port(std::string name, std::int64_t id) const {
  static const std::map<Kind, DType> kNumbers{
      {Kind::Int, DType::Int64}, {Kind::Bool, DType::Bool}, {Kind::Double, DType::Float64}};
  const flat::Table value = values_.at(id, "value");
  const auto kind = value.number<Kind>(kKind);
  if (kNumbers.contains(kind)) {
    return Port{.name = std::move(name), .dtype = kNumbers.at(kind), .number = SizeRule()};
  }
  if (kind != Kind::Tensor) return std::nullopt;
  const flat::Table tensor = value.table(kBody);
  const TensorType type = type_of(tensor);
  const auto dynamism = tensor.number<Dynamism>(kDynamism);
  Port port = port_of(std::move(name), type, dynamism == Dynamism::Static);
  port.order = order_of(tensor, type);
  for (SizeRule& rule : port.sizes) {
    if (dynamism == Dynamism::Unbounded) rule.most.reset();
  }
  return port;
}

std::optional<std::vector<std::int32_t>> Values::tensor_list(std::int64_t id) const {
  const flat::Table value = values_.at(id, "value");
  if (value.number<Kind>(kKind) != Kind::Tensors) return std::nullopt;
  return value.table(kBody).numbers<std::int32_t>(kContent);
}

// A list holds the ids of its items, and -1 for None.
template <class Id>
Term Values::list_of_values(const flat::Table& list, bool may_be_list) {
  check(may_be_list, Fault::Value, "a list holds a list");
  Terms items;
  for (const Id id : list.numbers<Id>(kContent))
    items.push_back(id == -1 ? Term{} : get(id, false));
  return {std::move(items)};
}

Term Values::get(std::int64_t id, bool may_be_list) {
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
    case Kind::Bool:
      return {Scalar(body.number<std::uint8_t>(kContent) != 0)};
    case Kind::Double:
      return {Scalar(body.number<double>(kContent))};
    case Kind::Tensor:
      return known_[id] = unwritten_tensor(body);
    case Kind::String:
      return {std::string(body.string(kContent))};
    case Kind::Ints:
      return list_of_values<std::int64_t>(body, may_be_list);
    case Kind::Doubles:
      return list_of(body.numbers<double>(kContent));
    case Kind::Bools:
      return list_of(body.numbers<std::uint8_t>(kContent));
    case Kind::Tensors:
    case Kind::OptionalTensors:
      return list_of_values<std::int32_t>(body, may_be_list);
  }
  fail(Fault::Unsupported, "value {} is of a kind that is not known", id);
}

// A view, a constant, or a buffer that lasts from call to call.
Term Values::unwritten_tensor(const flat::Table& tensor) {
  const TensorType type = type_of(tensor);
  const std::optional<Address> address = address_of(tensor);
  if (!address) return stored_tensor(tensor, address);
  if (!memory_.contains(*address)) {
    lasting_.insert(*address);
    return memory_[*address] = stored_tensor(tensor, address);
  }
  const Term& base = memory_.at(*address);
  if (draft_.type_of(base) == type) return base;
  const std::vector<std::int64_t> sizes(type.sizes.begin(), type.sizes.end());
  return draft_.add("reshape", {base, list_of(sizes)}, type);
}

Term Values::stored_tensor(const flat::Table& tensor, std::optional<Address> address) {
  const TensorType type = type_of(tensor);
  const std::uint64_t bytes = type.bytes();
  const auto index = tensor.number<std::uint32_t>(kDataIndex);
  const flat::Table extra = tensor.table(kExtra);
  const std::string key(extra.string(kName));
  std::string name = fmt::format("{} zeros", bytes);
  Storage storage{bytes};
  bool is_shared = false;
  if (bytes == 0) {
    name = "nothing";
  } else if (extra.number<std::uint8_t>(kIsExternal) != 0) {
    name = fmt::format("'{}'", key);
    storage = data_.named(key);
  } else if (index > 0 && address) {
    const auto group = extra.number<std::uint64_t>(kStateGroup);
    name = fmt::format("buffer {}.{}", group, index);
    storage = data_.initial_state(group, index, bytes);
  } else if (index > 0) {
    name = fmt::format("constant {}", index);
    storage = data_.constant(index, bytes);
  } else if (!address) {
    // The application is to give all methods one memory for it.
    check(!key.empty(), Fault::Value, "a tensor is used before it is computed");
    name = fmt::format("the state '{}'", key);
    is_shared = true;
  }
  if (address && address->first == kSharedArena) {
    name = fmt::format("the state of {} bytes at {}", bytes, address->second);
    is_shared = true;
  }
  return draft_.weight(type, order_of(tensor, type), name, storage, is_shared);
}

void Values::set(std::int64_t id, const Term& term) {
  const flat::Table value = values_.at(id, "value");
  const bool is_tensor = value.number<Kind>(kKind) == Kind::Tensor;
  const std::optional<Address> address = is_tensor ? address_of(value.table(kBody)) : std::nullopt;
  if (address && lasting_.contains(*address)) {
    if (const Term buffer = get(id); buffer != term) draft_.add("copy_", {buffer, term});
    return;
  }
  known_[id] = nameable(term);
  if (address) memory_[*address] = term;
}

}  // namespace pumice::formats::pte
