// The values of a method, and what each stands for at one point of its chain.
//
// A view of static sizes has no instruction. It is only a tensor with the address of another, so
// this follows what was last written at each address.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "formats/pte_data.h"
#include "formats/pte_draft.h"

namespace pumice::formats::pte {

class Values {
 public:
  Values(const flat::Tables& values, Data& data, Draft& draft)
      : values_(values), data_(data), draft_(draft) {}

  Declared declared(std::int64_t id) const;
  // Empty for what is neither a tensor nor a number.
  std::optional<Port> port(std::string name, std::int64_t id) const;
  // Empty for what is no list of tensors.
  std::optional<std::vector<std::int32_t>> tensor_list(std::int64_t id) const;

  Term get(std::int64_t id) { return get(id, true); }
  void set(std::int64_t id, const Term& term);

 private:
  using Address = std::pair<std::uint32_t, std::uint64_t>;  // an arena, and an offset

  Term get(std::int64_t id, bool may_be_list);
  template <class Id>
  Term list_of_values(const flat::Table& list, bool may_be_list);
  Term unwritten_tensor(const flat::Table& tensor);
  Term stored_tensor(const flat::Table& tensor, std::optional<Address> address);
  static std::optional<Address> address_of(const flat::Table& tensor);

  flat::Tables values_;
  Data& data_;
  Draft& draft_;
  std::map<std::int64_t, Term> known_;  // by id
  std::map<Address, Term> memory_;
  std::set<Address> lasting_;  // of the buffers that keep their values from call to call
};

}  // namespace pumice::formats::pte
