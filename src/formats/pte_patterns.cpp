#include "formats/pte_patterns.h"

#include <algorithm>
#include <array>
#include <limits>

#include "formats/limits.h"
#include "formats/terms.h"

namespace pumice::formats::pte {
namespace {

// Views in a row that a pattern looks through.
constexpr int kMostViews = 4;

// Views that may change only the batch dims, with how many arguments each has. A reshape that drops
// or adds a batch of 1 comes as one of the last two.
constexpr std::array<std::pair<std::string_view, std::size_t>, 4> kBatchViews{
    {{"reshape", 2}, {"expand", 3}, {"squeeze.dims", 2}, {"unsqueeze", 2}}};

// Which argument is the position of the first token.
const std::map<std::string_view, std::size_t> kPositionArguments{
    {"et_vk::apply_rotary_emb_hf", 4},
    {"llama::custom_sdpa", 3},
    {"llama::sdpa_with_kv_cache", 5},
    {"llama::update_cache", 2},
    {"llama::update_cache_with_indices", 2}};

Term number(const Scalar& value) { return {value}; }

bool is_number(const Term& term, double value) {
  const auto* held = std::get_if<Scalar>(&term.held);
  return held != nullptr && held->to_double() == value;
}

bool have_same_matrices(const Declared& a, const Declared& b) {
  return a && b && a->sizes.size() >= 2 && b->sizes.size() >= 2 &&
         std::equal(a->sizes.end() - 2, a->sizes.end(), b->sizes.end() - 2);
}

// Patterns copy the arguments of the instructions that they look through.
bool is_short(const Term& term) {
  const auto* list = std::get_if<Terms>(&term.held);
  if (list == nullptr) return !std::holds_alternative<std::string>(term.held);
  return std::ssize(*list) <= kMostDims && std::ranges::all_of(*list, is_short);
}

bool has_rank(const Declared& type, std::size_t rank) { return type && type->sizes.size() == rank; }

}  // namespace

Patterns::Patterns(Draft& draft)
    : draft_(draft), has_cache_(std::ranges::any_of(draft.instructions, [](const Instruction& x) {
        return x.op.starts_with("llama::");
      })) {}

std::optional<Term> Patterns::add(Instruction instruction, bool is_settled) {
  keep_position_on_device(instruction);
  Terms& arguments = instruction.positional;
  if (!is_settled || instruction.results.size() != 1 || arguments.empty() ||
      !std::ranges::all_of(arguments, is_short)) {
    draft_.instructions.push_back(std::move(instruction));
    return std::nullopt;
  }
  // The first of two reshapes might have had to copy.
  if (const Terms* inner = reshaped(arguments[0]); inner && instruction.op == "reshape") {
    arguments[0] = (*inner)[0];
  }
  draft_.instructions.push_back(instruction);
  makers_[instruction.results[0].id] = instruction;
  if (instruction.op == "clone") return nameable(arguments[0]);
  if (auto linear = as_linear(instruction)) return linear;
  if (auto attention = as_attention(instruction)) return attention;
  return as_lookup(instruction);
}

const Terms* Patterns::made_by(const Term& term, std::string_view op, std::size_t count) const {
  const auto* ref = std::get_if<Ref>(&term.held);
  const auto found = ref != nullptr ? makers_.find(ref->id) : makers_.end();
  if (found == makers_.end() || found->second.op != op) return nullptr;
  return found->second.positional.size() == count ? &found->second.positional : nullptr;
}

Term Patterns::add_view(std::string op, Terms arguments, const Declared& type) {
  const Term view = draft_.add(std::move(op), std::move(arguments), type);
  makers_[std::get<Ref>(view.held).id] = draft_.instructions.back();
  return view;
}

Term Patterns::before_batching(Term term) const {
  for (int step = 0; step < kMostViews; ++step) {
    const Terms* view = nullptr;
    for (const auto& [op, count] : kBatchViews) {
      if (view == nullptr) view = made_by(term, op, count);
    }
    if (view == nullptr || !have_same_matrices(draft_.type_of((*view)[0]), draft_.type_of(term))) {
      break;
    }
    term = (*view)[0];
  }
  return term;
}

// A product with a transposed weight, which may be repeated along a batch. As a linear layer it is
// one product, and can merge with its siblings.
std::optional<Term> Patterns::as_linear(const Instruction& instruction) {
  const Terms& x = instruction.positional;
  const bool has_bias = instruction.op == "addmm" && x.size() == 5 && is_number(x[3], 1) &&
                        is_number(x[4], 1) && has_rank(draft_.type_of(x[0]), 1);
  if (!has_bias && !((instruction.op == "mm" || instruction.op == "bmm") && x.size() == 2)) {
    return std::nullopt;
  }
  const std::size_t first = has_bias ? 1 : 0;
  const Terms* transposed = made_by(before_batching(x[first + 1]), "permute", 2);
  if (transposed == nullptr || (*transposed)[1] != list_of<int>({1, 0})) return std::nullopt;
  return draft_.add("linear", {x[first], (*transposed)[0], has_bias ? x[0] : Term{}},
                    draft_.type_of({instruction.results[0]}));
}

// Of where(all(scores == -inf), 0, softmax(scores)), which is how attention's softmax decomposes.
std::optional<Term> Patterns::safe_softmax_input(const Term& weights) const {
  const Terms* choice = made_by(weights, "where.self", 3);
  if (choice == nullptr) return std::nullopt;
  const Terms* none = made_by((*choice)[0], "logical_not", 1);
  const Terms* any = none != nullptr ? made_by((*none)[0], "any.dim", 3) : nullptr;
  const Terms* seen = any != nullptr ? made_by((*any)[0], "logical_not", 1) : nullptr;
  const Terms* hidden = seen != nullptr ? made_by((*seen)[0], "eq.Scalar", 2) : nullptr;
  const Terms* zeros = made_by((*choice)[1], "full_like", 7);
  const Terms* softmax = made_by((*choice)[2], "_softmax", 3);
  const bool matches = hidden && zeros && softmax && is_number((*any)[1], -1) &&
                       is_number((*any)[2], 1) && is_number((*zeros)[1], 0) &&
                       is_number((*hidden)[1], -std::numeric_limits<double>::infinity()) &&
                       is_number((*softmax)[1], -1) && (*softmax)[0] == (*hidden)[0];
  return matches ? std::optional((*softmax)[0]) : std::nullopt;
}

// The same views of a tensor before it was multiplied by a number, which goes into `scale`.
Term Patterns::unscaled(const Term& term, double& scale, int depth) {
  const Declared type = draft_.type_of(term);
  if (const Terms* product = made_by(term, "mul.Scalar", 2)) {
    const auto* factor = std::get_if<Scalar>(&(*product)[1].held);
    if (factor == nullptr || draft_.type_of((*product)[0]) != type) return term;
    scale *= factor->to_double();
    return (*product)[0];
  }
  for (const auto& [op, count] : kBatchViews) {
    const Terms* view = made_by(term, op, count);
    if (view == nullptr || depth == kMostViews) continue;
    Terms arguments = *view;
    arguments[0] = unscaled(arguments[0], scale, depth + 1);
    return arguments == *view ? term : add_view(std::string(op), std::move(arguments), type);
  }
  return term;
}

// A stack of matrices, with `sizes` in place of its batch dim.
Term Patterns::unbatched(const Term& matrices, Terms sizes) {
  for (const int dim : {1, 2}) sizes.push_back(draft_.add("sym_size.int", {matrices, number(dim)}));
  const Terms* view = reshaped(matrices);
  return draft_.add("reshape", {view != nullptr ? (*view)[0] : matrices, {std::move(sizes)}});
}

// bmm(safe_softmax(bmm(query, keys) + mask), values), where the softmax sees several batch dims.
std::optional<Term> Patterns::as_attention(const Instruction& instruction) {
  const Terms& x = instruction.positional;
  if (instruction.op != "bmm" || x.size() != 2) return std::nullopt;
  const std::optional<Term> scores = safe_softmax_input(before_batching(x[0]));
  if (!scores) return std::nullopt;
  const Declared type = draft_.type_of(*scores);
  const Terms* sum = made_by(*scores, "add.Tensor", 3);
  const Term unmasked = sum != nullptr ? (*sum)[0] : *scores;
  const Term mask = sum != nullptr ? (*sum)[1] : Term{};
  const Terms* view = reshaped(unmasked);
  const Term products = view != nullptr ? (*view)[0] : unmasked;
  const Terms* factors = made_by(products, "bmm", 2);
  const Declared product_type = draft_.type_of(products);
  if (factors == nullptr || draft_.type_of(unmasked) != type ||
      draft_.type_of(x[0]) != product_type || !have_same_matrices(type, product_type)) {
    return std::nullopt;
  }
  if (const Declared mask_type = draft_.type_of(mask);
      sum != nullptr &&
      !(mask_type && mask_type->dtype == type->dtype && is_number((*sum)[2], 1))) {
    return std::nullopt;
  }

  const auto* listed = view != nullptr ? std::get_if<Terms>(&(*view)[1].held) : nullptr;
  if (view != nullptr && (listed == nullptr || listed->size() < 2)) return std::nullopt;
  const Terms batch =
      view != nullptr ? Terms(listed->begin(), listed->end() - 2) : Terms{number(-1)};
  double scale = 1;
  const Term query = unbatched(unscaled((*factors)[0], scale, 0), batch);
  const Term key = draft_.add("mT", {unbatched(unscaled((*factors)[1], scale, 0), batch)});
  const Term result = draft_.add(
      "scaled_dot_product_attention",
      {query, key, unbatched(x[1], batch), mask, number(0.0), number(false), number(scale)});
  const Terms stacked{number(-1), draft_.add("sym_size.int", {query, number(-2)}),
                      draft_.add("sym_size.int", {x[1], number(2)})};
  return add_view("reshape", {result, {stacked}}, draft_.type_of({instruction.results[0]}));
}

// Reading a position back would split the plan, and make a new one for each token.
void Patterns::keep_position_on_device(Instruction& instruction) const {
  const auto found = kPositionArguments.find(instruction.op);
  if (found == kPositionArguments.end() || found->second >= instruction.positional.size()) return;
  Term& position = instruction.positional[found->second];
  if (const Terms* read = made_by(position, "item", 1)) position = (*read)[0];
}

// table[position : position + count], as a model with a cache takes its rotary embedding.
std::optional<Term> Patterns::as_lookup(const Instruction& instruction) {
  const Terms& x = instruction.positional;
  if (!has_cache_ || instruction.op != "slice.Tensor" || x.size() != 5 || !is_number(x[4], 1) ||
      !draft_.is_weight(x[0])) {
    return std::nullopt;
  }
  const Terms* read = made_by(x[2], "item", 1);
  const Terms* end = made_by(x[3], "operator.add", 2);
  if (read == nullptr || end == nullptr || ((*end)[0] != x[2] && (*end)[1] != x[2])) {
    return std::nullopt;
  }
  const Term count = (*end)[(*end)[0] == x[2] ? 1 : 0];
  const Term steps = draft_.add("arange", {count, number(static_cast<int>(DType::Int32))});
  return draft_.add("index_select", {x[0], x[1], draft_.add("add.Tensor", {steps, (*read)[0]})},
                    draft_.type_of({instruction.results[0]}));
}

}  // namespace pumice::formats::pte
