#include "kernels/segments/segments.h"

#include <algorithm>
#include <array>

#include "expr/glsl.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

constexpr int kChunk = 32;
// A level this short is not worth a launch to total.
constexpr std::int64_t kMostInTopLevel = 128;

// By Reduction.
constexpr std::array<std::string_view, 4> kCombine{"add", "mul", "maximum", "minimum"};

enum Axis : std::uint8_t { Row, Along, Column };

class SegmentPlanner {
 public:
  SegmentPlanner(Launches& launches, const Segments& segments, const Body& values,
                 const Body& output)
      : launches_(launches),
        segments_(segments),
        values_(values),
        output_(output),
        dtype_(values.values[0].dtype()),
        threads_(std::min(256, launches.capabilities.max_threads)),
        rows_(extent(values, Row)),
        columns_(extent(values, Column)),
        width_(std::min({natural_width(values, axes(values), Column),
                         natural_width(output, axes(output), Column), 8})),
        levels_{extent(values, Along)} {
    check_addressable(levels_[0], INT32_MAX);
    while (columns_ % width_ != 0) width_ /= 2;
    std::int64_t chunks = 0;
    while (levels_.back() > kMostInTopLevel)
      chunks += levels_.emplace_back(levels_.back() / kChunk);
    if (chunks == 0) return;
    const Shape sizes{rows_, chunks, columns_};
    const Operand totals = launches.scratch(dtype_, sizes);
    reading_ = Body::reading(sizes, totals);
    writing_ = Body::writing(sizes, totals);
  }

  void total_chunks(const Body& keys) const {
    std::int64_t span = 1;
    std::int64_t first = 0;
    for (std::size_t level = 1; level < levels_.size(); ++level) {
      Shader shader(launches_, "kernels/segments/chunks.glsl", threads_);
      level == 1 ? bind(shader, values_, "source") : bind_totals(shader, reading_, "source");
      bind_totals(shader, writing_, "target");
      shader.accessors(keys, list_axes(keys), {{"keys"}});
      shader.size("span", span *= kChunk);
      shader.size("source_start", level == 1 ? 0 : first - levels_[level - 1]);
      shader.size("target_start", first);
      launch(shader, levels_[level]);
      first += levels_[level];
    }
  }

  void total_segments(const Body& starts, const Body& ends) const {
    Shader shader(launches_, "kernels/segments/segments.glsl", threads_);
    bind(shader, values_, "source");
    bind(shader, output_, "target");
    if (levels_.size() > 1) bind_totals(shader, reading_, "totals");
    shader.accessors(starts, list_axes(starts), {{"starts"}});
    shader.accessors(ends, list_axes(ends), {{"ends"}});
    shader.define("HAS_TOTALS", levels_.size() > 1);
    shader.size("levels", std::ssize(levels_));
    shader.size("source_length", levels_[0]);
    launch(shader, extent(output_, Along));
  }

 private:
  Axes list_axes(const Body& body) const {
    return {body.dims_of(all_dims(segments_.dim)), body.dims_of({segments_.dim})};
  }

  Axes axes(const Body& body) const {
    Axes axes = list_axes(body);
    axes.push_back(body.dims_of(other_dims(all_dims(segments_.dim + 1), segments_.rank)));
    return axes;
  }

  std::int64_t extent(const Body& body, Axis axis) const { return body.extent(axes(body)[axis]); }

  void bind(Shader& shader, const Body& body, std::string_view name) const {
    shader.accessors(body, axes(body), {{name, Column, width_}});
  }

  void bind_totals(Shader& shader, const Body& body, std::string_view name) const {
    shader.accessors(body, {{Row}, {Along}, {Column}}, {{name, Column, width_}});
  }

  // A thread for each vector of `count` results along the dim.
  void launch(Shader& shader, std::int64_t count) const {
    const std::int64_t tasks = rows_ * count * columns_ / width_;
    check_addressable(tasks, INT32_MAX);
    shader.define("T", dtype_);
    shader.define("COMBINE", std::string(kCombine[static_cast<int>(segments_.reduction)]));
    shader.define("IDENTITY", glsl_constant(identity(segments_.reduction, dtype_), dtype_));
    shader.define("WIDTH", width_);
    shader.define("CHUNK", kChunk);
    shader.size("tasks", tasks);
    shader.divisor("vectors", columns_ / width_);
    shader.divisor("count", count);
    shader.launch(ceil_div(tasks, threads_));
  }

  Launches& launches_;
  Segments segments_;
  const Body& values_;
  const Body& output_;
  DType dtype_;
  int threads_;
  std::int64_t rows_;
  std::int64_t columns_;
  int width_;
  Ints levels_;  // the number of elements, and then of whole chunks at each level
  Body reading_;
  Body writing_;
};

}  // namespace

void plan_segments(Launches& launches, const Segments& segments, const Body& values,
                   const Body& keys, const Body& starts, const Body& ends, const Body& output) {
  const SegmentPlanner planner(launches, segments, values, output);
  planner.total_chunks(keys);
  planner.total_segments(starts, ends);
}

}  // namespace pumice::kernels
