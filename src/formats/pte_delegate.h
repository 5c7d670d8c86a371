// Reads the graph that ExecuTorch's VulkanPartitioner writes for its own Vulkan runtime.
//
// A tensor's storage, packing and memory object do not bear on its values, so they go unread.
#pragma once

#include <map>
#include <vector>

#include "formats/flatbuffer.h"
#include "formats/pte.h"
#include "formats/pte_draft.h"

namespace pumice::formats::pte {

class Delegate {
 public:
  // The blob must outlive each Storage that it gives.
  Delegate(Bytes blob, NamedData named_data, flat::Budget& budget);

  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return outputs_.size(); }

  // Adds its ops to the draft, and gives its outputs. They have its own dtypes, which may be
  // narrower than the caller's.
  Terms call(Draft& draft, const Terms& inputs) &&;

  Method by_itself(Storages& storages) &&;

 private:
  Declared declared(std::int64_t id) const;
  Port port(std::string name, std::int64_t id) const;
  Term term(Draft& draft, std::int64_t id, bool may_be_list = true);
  Term constant(Draft& draft, const flat::Table& tensor);
  void add_op(Draft& draft, const std::string& op, std::vector<std::int32_t> ids);

  NamedData named_data_;
  Bytes constant_bytes_;
  flat::Table graph_;
  flat::Tables values_;
  std::vector<std::uint32_t> inputs_;
  std::vector<std::uint32_t> outputs_;
  std::map<std::int64_t, Term> known_;    // by id
  std::map<std::int64_t, Term> written_;  // the buffers whose ids an op has given a new value
};

}  // namespace pumice::formats::pte
