#include "kernels/scan/scan.h"

#include <algorithm>
#include <array>

#include "expr/glsl.h"
#include "kernels/scan/tiling.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

using Kernel = ScanTiling::Kernel;

// By Kernel.
constexpr std::array<std::string_view, 4> kShaders{
    "kernels/scan/flat.glsl", "kernels/scan/staged.glsl", "kernels/scan/direct.glsl",
    "kernels/scan/strips.glsl"};

// By Scan.
constexpr std::array<std::string_view, 5> kCombine{"add", "mul", "maximum", "minimum",
                                                   "log_add_exp"};

Scalar identity(Scan scan, DType dtype) {
  if (scan == Scan::Sum || scan == Scan::Product) return scan == Scan::Sum ? 0 : 1;
  return scan == Scan::Min ? Scalar::highest(dtype) : Scalar::lowest(dtype);
}

// The logical dims, in the three parts of a ScanShape.
struct Nesting {
  Dims outer;
  std::int64_t along;
  Dims inner;

  Axes flat(const Body& body) const { return {body.dims_of(around({along}))}; }
  Axes rows_and_columns(const Body& body) const {
    return {body.dims_of({along}), body.dims_of(around({}))};
  }

  Dims around(Dims middle) const {
    middle.insert(middle.begin(), outer.begin(), outer.end());
    middle.insert(middle.end(), inner.begin(), inner.end());
    return middle;
  }
};

// Follows the first store, so that writes are coalesced.
Nesting nest(const Body& output, std::int64_t dim) {
  Dims order;
  for (const std::int64_t part : output.layout(output.stores[0].target).order()) {
    const std::int64_t logical = output.origins[part];
    if (output.sizes[part] > 1 && std::ranges::count(order, logical) == 0) order.push_back(logical);
  }
  const auto at = std::ranges::find(order, dim);
  return {{order.begin(), at}, dim, {at == order.end() ? at : at + 1, order.end()}};
}

// Bit i is set if a matrix starts i rows after another does.
std::uint32_t starts_pattern(std::int64_t length) {
  std::uint32_t pattern = 0;
  for (std::int64_t row = 0; row < 32; row += length) pattern |= 1U << row;
  return pattern;
}

// Scratch arrays, as the values of one body and the results of another.
struct Totals {
  Totals(Launches& launches, const Shape& sizes, const std::vector<DType>& dtypes)
      : reading{sizes, all_dims(std::ssize(sizes))}, writing(reading) {
    for (int i = 0; i < std::ssize(dtypes); ++i) {
      const Operand array = launches.scratch(dtypes[i], sizes);
      const Expr element = Expr::argument(i, dtypes[i]);
      reading.operands.push_back(array);
      reading.values.push_back(element);
      writing.operands.push_back({Operand::Kind::Result, dtypes[i], i, Strides(sizes.size(), 0)});
      writing.stores.push_back({array, element});
    }
    writing.results = dtypes;
  }

  Body reading;
  Body writing;
};

class ScanPlanner {
 public:
  ScanPlanner(Launches& launches, Scan scan, std::int64_t dim, const Body& input,
              const Body& output)
      : launches_(launches),
        scan_(scan),
        input_(input),
        output_(output),
        nesting_(nest(output, dim)),
        dtype_(input.values[0].dtype()),
        shape_(measure()),
        tiling_(tile_scan(shape_, launches.capabilities)) {}

  void plan() const {
    if (tiling_.chunks == 1) return launch(Pass::Whole, nullptr);
    const Totals totals(launches_, {shape_.outer, tiling_.chunks - 1, shape_.inner},
                        is_scaled() ? std::vector{dtype_, DType::Int32} : std::vector{dtype_});
    launch(Pass::Totals, &totals.writing);
    if (!tiling_.gathers()) plan_scan(launches_, scan_, 1, totals.reading, totals.writing);
    launch(Pass::Resume, &totals.reading);
  }

 private:
  enum class Pass : std::uint8_t {
    Whole,   // scans from the top
    Totals,  // stores the total of each chunk but the last
    Resume,  // scans each chunk, from the totals of those above it
  };

  // Whether totals are pairs of a fraction and an exponent: see partial.glsl.
  bool is_scaled() const { return scan_ == Scan::Product && is_floating(dtype_); }

  ScanShape measure() const {
    const auto extent = [&](const Dims& dims) { return input_.extent(input_.dims_of(dims)); };
    const auto width = [&](const Body& body) {
      return natural_width(body, nesting_.flat(body), 0);
    };
    return {.outer = extent(nesting_.outer),
            .length = extent({nesting_.along}),
            .inner = extent(nesting_.inner),
            .vector_width = std::min(width(input_), width(output_)),
            .partial_bytes = std::max(size_of(dtype_), 4) * (is_scaled() ? 2 : 1),
            .of_pairs = input_.values.size() == 2};
  }

  void define_partials(Shader& shader) const {
    shader.define("T", dtype_);
    shader.define("T_BYTES", size_of(dtype_));
    shader.define("TO_BITS", fmt::format("encode_{}", dtype_));
    shader.define("FROM_BITS", fmt::format("decode_{}", dtype_));
    shader.define("COMBINE", std::string(kCombine[static_cast<int>(scan_)]));
    shader.define("IDENTITY", glsl_constant(identity(scan_, dtype_), dtype_));
    shader.define("COMPENSATED", scan_ == Scan::Sum && is_floating(dtype_));
    shader.define("SCALED", is_scaled());
    shader.define("OF_PAIRS", shape_.of_pairs);
  }

  void bind_stretch_target(Shader& shader, bool stores) const {
    const int width = tiling_.width;
    if (stores)
      shader.accessors(output_, nesting_.flat(output_), {{"target", 0, width}, {"target_edge"}});
    shader.define("WIDTH", width);
    shader.define("ALIGNMENT", tiling_.alignment);
  }

  void bind_stretches(Shader& shader, bool stores) const {
    const int width = tiling_.width;
    shader.accessors(input_, nesting_.flat(input_), {{"source", 0, width}, {"source_edge"}});
    bind_stretch_target(shader, stores);
    shader.size("count", shape_.count());
    shader.size("group_rows", tiling_.matrices * shape_.length);
    shader.divisor("height", shape_.length);
    shader.size("starts_pattern", starts_pattern(shape_.length));
  }

  void bind_columns(Shader& shader, bool stores) const {
    const int width = tiling_.width;
    shader.accessors(input_, nesting_.rows_and_columns(input_), {{"source", 1, width}});
    if (stores)
      shader.accessors(output_, nesting_.rows_and_columns(output_), {{"target", 1, width}});
    shader.define("DEEP", tiling_.passes_down);
    shader.size("height", shape_.length);
    shader.size("columns", shape_.outer * shape_.inner);
  }

  void bind_strips(Shader& shader, bool stores) const {
    shader.accessors(input_, nesting_.rows_and_columns(input_), {{"source", 1}});
    bind_stretch_target(shader, stores);
    shader.define("WHOLE_ROWS", tiling_.breadth == shape_.inner);
    shader.size("height", shape_.length);
    shader.size("pitch", shape_.inner);
    shader.divisor("strips", tiling_.groups / shape_.outer);
  }

  void launch(Pass pass, const Body* totals) const {
    const bool is_direct = tiling_.kernel == Kernel::Direct;
    const bool stores = pass != Pass::Totals;
    const int lanes = is_direct ? tiling_.width : 1;
    const std::int64_t chunks = stores ? tiling_.chunks : tiling_.chunks - 1;
    // Rows are divided, and a group's last tile may reach past the end.
    check_addressable(shape_.count() + tiling_.tile_rows(), INT32_MAX);

    Shader shader(launches_, kShaders[static_cast<int>(tiling_.kernel)], tiling_.threads);
    switch (tiling_.kernel) {
      case Kernel::Flat:
      case Kernel::Staged:
        bind_stretches(shader, stores);
        break;
      case Kernel::Direct:
        bind_columns(shader, stores);
        break;
      case Kernel::Strips:
        bind_strips(shader, stores);
        break;
    }
    if (totals != nullptr) shader.accessors(*totals, {{1}, {0, 2}}, {{"totals", 1, lanes}});
    define_partials(shader);
    shader.define("STORES_TOTALS", pass == Pass::Totals);
    shader.define("RESUMES", pass == Pass::Resume);
    shader.define("GATHERED", pass == Pass::Resume && tiling_.gathers() ? kGatheredTotals : 0);
    // Without the loop over tiles, nothing is kept for a next one.
    shader.define("ONE_TILE", pass != Pass::Whole && tiling_.chunk_rows == tiling_.tile_rows());
    shader.define("LANES", lanes);
    shader.define("RUN", tiling_.run);
    shader.divisor("breadth", tiling_.breadth);
    shader.size("depth", tiling_.depth);
    shader.size("chunk_rows", tiling_.chunk_rows);
    shader.divisor("groups", tiling_.groups);
    shader.launch(tiling_.groups * chunks);
  }

  Launches& launches_;
  Scan scan_;
  const Body& input_;
  const Body& output_;
  Nesting nesting_;
  DType dtype_;
  ScanShape shape_;
  ScanTiling tiling_;
};

}  // namespace

void plan_scan(Launches& launches, Scan scan, std::int64_t dim, const Body& input,
               const Body& output) {
  ScanPlanner(launches, scan, dim, input, output).plan();
}

}  // namespace pumice::kernels
