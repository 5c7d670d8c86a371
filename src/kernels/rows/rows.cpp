#include "kernels/rows/rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iterator>
#include <utility>

#include "expr/glsl.h"
#include "kernels/map/map.h"
#include "kernels/rows/program.h"
#include "kernels/rows/tiling.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

using namespace rows;

// As in partial.glsl.
constexpr std::array kKindNames{"sum", "product", "max", "min", "argmax", "argmin", "sum_exp"};

std::string calls_up_to(int count) {
  std::string calls;
  for (int i = 0; i < count; ++i) calls += fmt::format("X({}) ", i);
  return calls;
}

// The lists that rows.glsl expands.
void define_folds(Shader& shader, const Program& program) {
  std::string folds;
  std::string kept;
  for (int k = 0; const Fold& fold : program.folds) {
    const DType dtype = fold.value.dtype();
    fmt::format_to(std::back_inserter(folds), "X({}, {}, {}, {}, {}, value{}, value{}) ",
                   fold.result, fold.pass, dtype, kKindNames[static_cast<int>(fold.kind)],
                   glsl_constant(fold.initial_value(), dtype), 2 * k, 2 * k + 1);
    if (fold.kept) kept += fmt::format("X({}, {}, {}) ", *fold.kept, fold.pass, fold.result);
    ++k;
  }
  shader.define("EACH_FOLD(X)", std::move(folds));
  shader.define("EACH_KEPT(X)", std::move(kept));
  shader.define("SAMPLES", program.samples);
  shader.define("PARTIAL_WORDS", program.partial_words());
  shader.define("WRITE_PASSES(X)", calls_up_to(program.passes()));
}

void launch(Launches& launches, const Program& program, const Tiling& tiling) {
  const Body elements = program.elements();
  Body rows = program.body;
  rows.stores = program.row_stores();
  const std::int64_t columns = elements.extent(tiling.columns) - tiling.edges;
  const std::int64_t stride = std::int64_t{tiling.team} * tiling.column_width();
  check_addressable(columns + tiling.edges + tiling.parts * tiling.steps * stride);

  Shader shader(launches, "kernels/rows/rows.glsl", tiling.threads);
  std::vector accessors{tiling.accessor("elements")};
  if (tiling.peeled) accessors.push_back({"edge"});
  shader.accessors(elements, {tiling.rows, tiling.columns}, std::move(accessors));
  shader.accessors(rows, {tiling.rows, rows.dims_of({kPart})}, {{"rows", 0, tiling.row_width()}});
  define_folds(shader, program);
  shader.define("STEPS", tiling.steps);
  shader.define("WHOLE_STEPS", tiling.whole_steps);
  shader.define("EDGE_STEPS", tiling.edge_steps);
  shader.define("REPEATS", tiling.repeats);
  shader.define("WRITE_REPEATS(X)", calls_up_to(tiling.repeats));
  shader.define("HELD", tiling.held);
  shader.define("STORES_ELEMENTS", !elements.stores.empty());
  shader.define("STORES_ROWS", !rows.stores.empty());
  shader.size("row_count", rows.extent(tiling.rows));
  shader.size("column_count", columns);
  if (tiling.peeled) shader.size("edge_count", tiling.edges);
  shader.size("team_bits", std::countr_zero<unsigned>(tiling.team));
  shader.size("spacing", tiling.spacing);
  shader.size("parts", tiling.parts);
  shader.divisor("tiles", tiling.tiles);
  shader.launch(tiling.tiles * tiling.parts);
}

// Scratch memory with an element for each point of these dims, outermost first.
Operand scratch_over(Launches& launches, const Body& body, const Dims& dims, DType dtype) {
  Operand array = launches.scratch(dtype, pick(body.sizes, dims));
  const Strides steps = std::exchange(array.strides, Strides(body.rank(), 0));
  for (std::size_t i = 0; i < dims.size(); ++i) array.strides[dims[i]] = steps[i];
  return array;
}

Expr result_of(Program& program, const Fold& fold) {
  const Body& body = program.body;
  return program.add_operand(
      {Operand::Kind::Result, body.results[fold.result], fold.result, Strides(body.rank(), 0)});
}

void append_dim(Body& body, std::int64_t size, std::int64_t origin) {
  body.sizes.push_back(size);
  body.origins.push_back(origin);
  for (Operand& operand : body.operands) operand.strides.push_back(0);
  for (Store& store : body.stores) store.target.strides.push_back(0);
}

void drop_columns(Body& body) {
  for (const std::int64_t dim : body.dims_of({kColumn})) body.sizes[dim] = 1;
}

void plan_program(Launches& launches, Program program);

// Two programs: one folds the parts of each row into scratch memory, and the other folds that.
class Split {
 public:
  // `tiling` is that of `parts`. Neither program stores to elements.
  Split(Launches& launches, Program parts, Program whole, const Tiling& tiling)
      : parts(std::move(parts)), whole(std::move(whole)), launches_(launches), tiling_(tiling) {
    this->parts.body.stores.clear();
    append_dim(this->parts.body, tiling.parts, kPart);
    append_dim(this->whole.body, tiling.parts, kPart);
  }

  // Makes a result of each part an element of the whole.
  Expr pass_on(const Expr& partial) {
    Dims dims = tiling_.rows;
    dims.insert(tiling_.across ? dims.begin() : dims.end(), parts.body.rank() - 1);
    const Operand array = scratch_over(launches_, parts.body, dims, partial.dtype());
    parts.body.stores.push_back({array, partial});
    return whole.add_operand(array);
  }

  void plan() && {
    launch(launches_, parts, tiling_);
    drop_columns(whole.body);
    whole.body.origins.back() = kColumn;
    plan_program(launches_, std::move(whole));
  }

  Program parts;
  Program whole;

 private:
  Launches& launches_;
  const Tiling& tiling_;
};

// For a program with one pass.
void plan_split(Launches& launches, const Program& program, const Tiling& tiling) {
  Split split(launches, program, program, tiling);
  for (Fold& fold : split.whole.folds) {
    Program& parts = split.parts;
    Expr value = result_of(parts, fold);
    if (const std::optional<Fold::Kind> partner = fold.partner()) {
      fold.tag = split.pass_on(cast(value, fold.tag.dtype()));
      parts.folds.push_back({*partner, static_cast<int>(parts.body.results.size()), fold.value});
      value = parts.add_result(fold.value.dtype());
    }
    fold.value = split.pass_on(value);
  }
  std::move(split).plan();
}

Expr is_finite(const Expr& x) { return ~(isinf(x) | isnan(x)); }

// Reads the rows once. Each part sums deviations from the mean of a sample of itself, and the whole
// moves those sums to its own centre. The mean of a k-th of a part is within sqrt(k) deviations of
// the part's, so cancellation costs log2(k) bits at the very worst.
void plan_moments(Launches& launches, const Program& program, const Moments& moments) {
  Program parts{program.body, {}, true};
  parts.body.stores.clear();
  const Expr one = Expr::constant(1, moments.x.dtype());
  const Expr sample = parts.add_sum(moments.x, 0);
  const Expr mean = sample / parts.add_sum(one, 0);
  const Expr pivot = where(is_finite(mean), mean, 0);
  const Expr deviation = moments.x - pivot;
  const std::array partials{pivot, parts.add_sum(one, 1), parts.add_sum(deviation, 1),
                            parts.add_sum(deviation * deviation, 1)};

  const Tiling tiling = choose_tiling(parts, launches);
  Split split(launches, std::move(parts), program, tiling);
  std::array<Expr, partials.size()> passed;
  std::ranges::transform(partials, passed.begin(), [&](const Expr& x) { return split.pass_on(x); });
  const auto& [origin, count, excess, squares] = passed;
  const Expr offset = origin - moments.centre;
  std::vector<Fold>& folds = split.whole.folds;
  folds[0].value = excess + count * origin;
  folds[1].value = excess + count * offset;
  folds[2].value = where(isinf(squares) & is_finite(offset), squares,
                         squares + offset * (excess + folds[1].value));
  std::move(split).plan();
}

// Takes the folds of the first passes out of a program, which then reads their results from memory.
Program take_stage(Launches& launches, Program& program, int passes, const Dims& rows) {
  Program stage{program.body, {}};
  stage.body.stores = passes == program.passes() ? program.row_stores() : std::vector<Store>();
  for (Fold& fold : std::exchange(program.folds, {})) {
    if (fold.pass >= passes) {
      fold.pass -= passes;
      program.folds.push_back(std::move(fold));
      continue;
    }
    const Expr result = result_of(stage, fold);
    const Operand array = scratch_over(launches, stage.body, rows, result.dtype());
    stage.body.stores.push_back({array, result});
    for (Operand& operand : program.body.operands) {
      if (operand.kind == Operand::Kind::Result && operand.id == fold.result) operand = array;
    }
    stage.folds.push_back(std::move(fold));
  }
  return stage;
}

// Gives each pass its own launches, with the results in memory between them.
void plan_staged(Launches& launches, Program program, const Tiling& tiling) {
  if (const std::optional<Moments> moments = program.moments()) {
    plan_moments(launches, take_stage(launches, program, 2, tiling.rows), *moments);
  }
  while (!program.folds.empty()) {
    const Program stage = take_stage(launches, program, 1, tiling.rows);
    const Tiling own = choose_tiling(stage, launches);
    own.parts > 1 ? plan_split(launches, stage, own) : launch(launches, stage, own);
  }

  program.body.results.clear();
  program.body.stores = program.element_stores();
  if (program.body.stores.empty()) return;
  if (!tiling.across) return plan_map(launches, program.body);
  // A map would load and transform a row's results again for each element.
  launch(launches, program, choose_tiling(program, launches));
}

void plan_program(Launches& launches, Program program) {
  const Tiling tiling = choose_tiling(program, launches);
  if (program.rereads()) tiling.held ? program.keep_values() : program.merge_exponential_sums();
  if (tiling.parts == 1) return launch(launches, program, tiling);
  if (!program.rereads()) return plan_split(launches, program, tiling);
  plan_staged(launches, std::move(program), tiling);
}

}  // namespace

Scalar identity(Reduction reduction, DType dtype) {
  if (reduction == Reduction::Max) return Scalar::lowest(dtype);
  if (reduction == Reduction::Min) return Scalar::highest(dtype);
  return reduction == Reduction::Product ? 1 : 0;
}

void plan_rows(Launches& launches, const Body& body, const std::vector<Reduction>& reductions) {
  plan_program(launches, Program::from(body, reductions));
}

}  // namespace pumice::kernels
