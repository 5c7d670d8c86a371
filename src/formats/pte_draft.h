// A method while it is read. Unlike a Program, it takes inputs, weights and instructions in any
// order, and knows the type that the file declares for each tensor.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/model_file.h"

namespace pumice::formats::pte {

using runtime::Instruction;
using runtime::Ref;
using runtime::Term;
using Terms = std::vector<Term>;
using Storages = std::map<std::string, Storage>;

struct TensorType {
  DType dtype;
  Shape sizes;  // upper bounds, in a model that can be resized

  std::uint64_t bytes() const { return numel(sizes) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};
using Declared = std::optional<TensorType>;  // empty for a number

// A row-major port. Unless `is_fixed`, it takes any sizes up to the type's.
Port port_of(std::string name, const TensorType& type, bool is_fixed);

template <class T>
Term list_of(const std::vector<T>& numbers) {
  Terms list;
  list.reserve(numbers.size());
  for (const T number : numbers) list.emplace_back().held = Scalar(number);
  return {std::move(list)};
}

// The arguments that an instruction writes.
std::vector<Ref> written_by(const Instruction& instruction);

class Draft {
 public:
  // `storages` are those of the whole file.
  explicit Draft(Storages& storages) : storages_(storages) {}

  Term input(const Declared& type);

  // Files keep equal bytes once, so a weight that the method writes gets a copy of its storage,
  // unless it is `shared` state.
  Term weight(const TensorType& type, const Dims& order, const std::string& name,
              const Storage& storage, bool shared = false);

  Terms add_all(std::string op, Terms arguments, std::span<const Declared> results);
  Term add(std::string op, Terms arguments, const Declared& result = {});
  // Adds nothing if the tensor is declared so.
  Term cast(const Term& tensor, DType dtype);
  // A tensor that no write to `tensor` changes.
  Term copy(const Term& tensor, DType dtype);

  // Empty unless the term is a tensor that the file has declared.
  Declared type_of(const Term& term) const;
  bool is_weight(const Term& term) const;

  // How many Refs there are.
  std::size_t size() const { return types_.size(); }

  // Simplifies the instructions, and drops those whose results nothing reads.
  Method finish(std::string name, Interface interface) &&;

  std::vector<Instruction> instructions;
  Terms outputs;

 private:
  struct Held {
    Weight weight;
    bool is_shared;
  };

  Ref new_ref(const Declared& type);
  std::vector<bool> drop_unread();
  void give_written_weights_copies();

  Storages& storages_;
  std::vector<Declared> types_;  // by Ref
  std::vector<Ref> inputs_;
  std::map<int, Held> weights_;  // by Ref
};

}  // namespace pumice::formats::pte
