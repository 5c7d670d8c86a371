#include "kernels/rows/program.h"

#include <algorithm>
#include <iterator>
#include <ranges>

namespace pumice::kernels::rows {
namespace {

using Kind = Fold::Kind;

static_assert(static_cast<Kind>(Reduction::ArgMin) == Kind::ArgMin, "kinds extend reductions");

// Puts each fold in the first pass at which all that it needs is known.
void assign_passes(Program& program) {
  for (Fold& fold : program.folds) {
    fold.pass = 0;
    for_each_argument(fold.value, [&](int index) {
      const Operand& operand = program.body.operands[index];
      if (operand.kind != Operand::Kind::Result) return;
      fold.pass = std::max(fold.pass, program.folds[operand.id].pass + 1);
    });
  }
}

// Each element's index in its row.
Operand column_index(const Body& body) {
  const Dims columns = body.dims_of({kColumn});
  const Strides steps = Layout::contiguous(pick(body.sizes, columns)).strides;
  Operand index{Operand::Kind::Position, DType::Int32, 0, Strides(body.rank(), 0)};
  for (std::size_t i = 0; i < columns.size(); ++i) index.strides[columns[i]] = steps[i];
  return index;
}

std::vector<Store> stores_where(const Program& program, bool moving) {
  std::vector<Store> stores;
  std::ranges::copy_if(program.body.stores, std::back_inserter(stores), [&](const Store& store) {
    return program.moves_along_columns(store.target) == moving;
  });
  return stores;
}

}  // namespace

std::optional<Kind> Fold::partner() const {
  if (kind == Kind::ArgMax || kind == Kind::SumExp) return Kind::Max;
  return kind == Kind::ArgMin ? std::optional(Kind::Min) : std::nullopt;
}

Scalar Fold::initial_value() const {
  return identity(static_cast<Reduction>(partner().value_or(kind)), value.dtype());
}

Program Program::from(const Body& body, const std::vector<Reduction>& reductions) {
  Program program{body, {}};
  program.body.values.clear();
  for (int k = 0; k < std::ssize(reductions); ++k) {
    Fold fold{static_cast<Kind>(reductions[k]), k, body.values[k]};
    if (fold.partner()) fold.tag = program.add_operand(column_index(body));
    program.folds.push_back(std::move(fold));
  }
  assign_passes(program);
  return program;
}

int Program::passes() const {
  return folds.empty() ? 0 : std::ranges::max(folds, {}, &Fold::pass).pass + 1;
}

bool Program::rereads() const {
  return passes() - (samples ? 1 : 0) + (element_stores().empty() ? 0 : 1) > 1;
}

std::optional<Moments> Program::moments() const {
  const auto is_sum = [](const Fold& fold) { return fold.kind == Kind::Sum; };
  if (folds.size() != 3 || !std::ranges::all_of(folds, is_sum)) return std::nullopt;
  const Expr& x = folds[0].value;
  const auto total = std::ranges::find_if(body.operands, [&](const Operand& operand) {
    return operand.kind == Operand::Kind::Result && operand.id == folds[0].result;
  });
  if (total == body.operands.end() || !is_floating(x.dtype())) return std::nullopt;
  const Expr sum = Expr::argument(static_cast<int>(total - body.operands.begin()), x.dtype());
  for (int i = 0; i < std::ssize(body.operands); ++i) {
    const Operand& count = body.operands[i];
    if (count.kind != Operand::Kind::Number || count.dtype != x.dtype()) continue;
    const Expr centre = sum / Expr::argument(i, x.dtype());
    const Expr deviation = x - centre;
    if (folds[1].value.hash() == deviation.hash() &&
        folds[2].value.hash() == (deviation * deviation).hash()) {
      return Moments{x, centre};
    }
  }
  return std::nullopt;
}

int Program::partial_words() const {
  int words = 1;
  for (const Fold& fold : folds) {
    words = std::max(words, (size_of(fold.value.dtype()) == 8 ? 2 : 1) + (fold.partner() ? 1 : 0));
  }
  return words;
}

bool Program::moves_along_columns(const Operand& operand) const {
  return std::ranges::any_of(body.dims_of({kColumn}), [&](std::int64_t dim) {
    return body.sizes[dim] > 1 && operand.strides[dim] != 0;
  });
}

std::vector<Store> Program::element_stores() const { return stores_where(*this, true); }
std::vector<Store> Program::row_stores() const { return stores_where(*this, false); }

Body Program::elements() const {
  Body result = body;
  result.stores = element_stores();
  for (const Fold& fold : folds) result.values.insert(result.values.end(), {fold.value, fold.tag});
  return result;
}

Expr Program::add_operand(Operand operand) {
  body.operands.push_back(std::move(operand));
  return Expr::argument(static_cast<int>(body.operands.size()) - 1, body.operands.back().dtype);
}

Expr Program::add_result(DType dtype) {
  const auto id = static_cast<int>(body.results.size());
  body.results.push_back(dtype);
  return add_operand({Operand::Kind::Result, dtype, id, Strides(body.rank(), 0)});
}

Expr Program::add_sum(const Expr& value, int pass) {
  folds.push_back({.kind = Kind::Sum,
                   .result = static_cast<int>(body.results.size()),
                   .value = value,
                   .pass = pass});
  return add_result(value.dtype());
}

void Program::keep_values() {
  // Last first, since a later value may contain an earlier one.
  for (Fold& fold : std::views::reverse(folds)) {
    if (fold.value.argument_index() >= 0) continue;
    fold.kept = static_cast<int>(body.results.size());
    const Expr kept = add_result(fold.value.dtype());
    for (Fold& other : folds) {
      if (other.pass > fold.pass) other.value = replace(other.value, fold.value, kept);
    }
    for (Store& store : body.stores) {
      if (moves_along_columns(store.target)) store.value = replace(store.value, fold.value, kept);
    }
  }
}

void Program::merge_exponential_sums() {
  for (int i = 0; i < std::ssize(body.operands); ++i) {
    const Operand& operand = body.operands[i];
    if (operand.kind != Operand::Kind::Result || operand.dtype != DType::Float32) continue;
    const Fold& peak = folds[operand.id];
    if (peak.kind != Kind::Max) continue;
    const Expr shifted = peak.value - Expr::argument(i, DType::Float32);
    const std::array terms{exp(shifted).hash(), coarse_exp(shifted).hash()};
    for (Fold& fold : folds) {
      if (fold.kind != Kind::Sum || std::ranges::count(terms, fold.value.hash()) == 0) continue;
      fold = {Kind::SumExp, fold.result, peak.value, Expr::constant(1, DType::Float32)};
    }
  }
  assign_passes(*this);
}

}  // namespace pumice::kernels::rows
