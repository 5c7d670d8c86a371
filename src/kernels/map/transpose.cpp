#include "kernels/map/transpose.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

// Below this many elements, the caches hide strided reads.
constexpr std::int64_t kLeastElements = 1 << 14;
// With a shorter run of stores, a plain map already reads a few streams in order.
constexpr std::int64_t kLeastRun = 8;

constexpr int kTileBytes = 8192;
constexpr int kThreads = 256;
// A tile of lines has this many elements, so that even the longest fill 16 lines.
constexpr int kLineCells = 4096;
constexpr std::int64_t kLongestLine = 256;

enum Axis : std::uint8_t { Batch, Stored, Loaded };

// The dims along which an operand moves, innermost first.
Dims inner_dims(const Body& body, const Operand& operand) {
  Dims dims;
  for (const std::int64_t dim : body.layout(operand).order()) {
    if (body.sizes[dim] > 1 && operand.strides[dim] > 0) dims.insert(dims.begin(), dim);
  }
  return dims;
}

// Gives the innermost dims of the target and of the source an axis each.
std::optional<Axes> crossed_axes(const Body& body, const Operand& source) {
  const Dims stored = inner_dims(body, body.stores[0].target);
  const Dims loaded = inner_dims(body, source);
  if (source.kind != Operand::Kind::Memory || stored.empty() || loaded.empty() ||
      stored[0] == loaded[0] || source.strides[stored[0]] <= 0) {
    return std::nullopt;
  }
  Axes axes{{}, {stored[0]}, {loaded[0]}};
  Dims taken{stored[0], loaded[0]};
  for (const auto& [axis, dims] : {std::pair(Stored, stored), std::pair(Loaded, loaded)}) {
    for (auto dim = dims.begin() + 1; dim != dims.end(); ++dim) {
      if (std::ranges::count(taken, *dim) > 0) break;
      axes[axis].insert(axes[axis].begin(), *dim);
      taken.push_back(*dim);
    }
  }
  axes[Batch] = other_dims(taken, body.rank());
  return body.extent(axes[Stored]) >= kLeastRun ? std::optional(axes) : std::nullopt;
}

// Wide accesses where the operand allows them. Otherwise neighbouring threads take neighbouring
// elements.
int width_along(const Body& body, const Operand& operand, const Axes& axes, Axis axis) {
  const int width = natural_width(body, axes, axis);
  const bool packs = body.extent(axes[axis]) % width == 0 &&
                     spread(body, operand, axes, axis, width) == Spread::Packed;
  return packs ? width : 1;
}

// How far a tile of `area` elements runs along the stored axis. 64 is quickest, unless an axis is
// short or would leave much of its last tile empty.
std::int64_t tile_length(std::int64_t area, std::int64_t stored, std::int64_t loaded) {
  if (loaded <= 16) return area / (loaded <= 4 ? 4 : 16);
  if (stored <= 16) return 16;
  const auto covered = [&](std::int64_t length) {
    return round_up(stored, length) * round_up(loaded, area / length);
  };
  const std::int64_t other = covered(32) < covered(128) ? 32 : 128;
  return covered(other) * 8 < covered(64) * 7 ? other : 64;
}

// The target's other dims, if the stored axis makes lines that suit lines.glsl.
std::optional<Dims> short_lines(const Body& reader, const Body& writer, const Axes& axes) {
  const Operand& target = writer.stores[0].target;
  const std::int64_t length = writer.extent(axes[Stored]);
  Dims lines = writer.layout(target).order();
  const auto is_outside = [&](std::int64_t dim) {
    return writer.sizes[dim] == 1 || std::ranges::count(axes[Stored], dim) > 0;
  };
  lines.erase(std::ranges::remove_if(lines, is_outside).begin(), lines.end());
  const bool suits = length <= kLongestLine && length % natural_width(writer, axes, Stored) != 0 &&
                     size_of(reader.operands[0].dtype) <= 4 && lines.back() == axes[Loaded].back();
  return suits ? std::optional(lines) : std::nullopt;
}

void plan_lines(Launches& launches, const Body& reader, const Body& writer, const Dims& lines,
                const Dims& stored) {
  const std::int64_t length = writer.extent(stored);
  const std::int64_t count = writer.extent(lines);
  const auto room = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
  const int threads = std::min(kThreads, launches.capabilities.max_threads);
  const std::int64_t cells = std::min(kLineCells, launches.capabilities.shared_bytes / 4);
  const std::int64_t tile_lines = std::min<std::int64_t>(cells / room, threads);
  Dims flat = lines;
  flat.insert(flat.end(), stored.begin(), stored.end());
  const auto width = static_cast<int>(
      std::min<std::int64_t>(natural_width(writer, {flat}, 0), tile_lines * room / threads));

  Shader shader(launches, "kernels/map/lines.glsl", threads);
  shader.accessors(reader, {lines, stored}, {{"source"}});
  shader.accessors(writer, {flat}, {{"wide", 0, width}, {"single"}});
  shader.define("DECODE", fmt::format("decode_{}", reader.operands[0].dtype));
  shader.define("TILE_LINES", tile_lines);
  shader.define("CELLS", tile_lines * room);
  shader.size("line_length", length);
  shader.size("line_count", count);
  shader.launch(ceil_div(count, tile_lines));
}

void plan_tiles(Launches& launches, const Body& reader, const Body& writer, const Axes& axes) {
  const Operand& source = reader.operands[0];
  const int size = size_of(source.dtype);
  const std::int64_t area = kTileBytes / size;
  const std::int64_t stored = writer.extent(axes[Stored]);
  const std::int64_t loaded = writer.extent(axes[Loaded]);
  const std::int64_t tile_stored = tile_length(area, stored, loaded);
  const std::int64_t tile_loaded = area / tile_stored;
  const int threads = std::min(kThreads, launches.capabilities.max_threads);
  // Each thread must have a whole vector to load.
  const int most_loaded = kTileBytes / std::max(size, 4) / threads;

  Shader shader(launches, "kernels/map/transpose.glsl", threads);
  shader.accessors(
      reader, axes,
      {{"source", Loaded, std::min(most_loaded, width_along(reader, source, axes, Loaded))}});
  shader.accessors(
      writer, axes,
      {{"target", Stored, width_along(writer, writer.stores[0].target, axes, Stored)}});
  shader.define("BITS", 8 * size);
  shader.define("PER_CELL", std::max(4 / size, 1));
  shader.define("FIELD", fmt::format("field{}", 8 * size));
  shader.define("DECODE", fmt::format("decode_{}", source.dtype));
  shader.define("TILE_STORED", tile_stored);
  shader.define("TILE_LOADED", tile_loaded);
  shader.size("stored_size", stored);
  shader.size("loaded_size", loaded);
  shader.divisor("stored_tiles", ceil_div(stored, tile_stored));
  shader.divisor("loaded_tiles", ceil_div(loaded, tile_loaded));
  shader.launch(writer.extent(axes[Batch]) * ceil_div(stored, tile_stored) *
                ceil_div(loaded, tile_loaded));
}

// The kernel loads operand `index`, and hands it to the rest of the body as a result.
void plan(Launches& launches, const Body& body, int index, const Axes& axes) {
  const Operand& source = body.operands[index];
  const Body reader = Body::reading(body.sizes, source);
  Body writer = body;
  writer.operands[index] = {Operand::Kind::Result, source.dtype, 0, Strides(body.rank(), 0)};
  writer.results = {source.dtype};
  const std::optional<Dims> lines = short_lines(reader, writer, axes);
  lines ? plan_lines(launches, reader, writer, *lines, axes[Stored])
        : plan_tiles(launches, reader, writer, axes);
}

}  // namespace

bool plan_transposing_map(Launches& launches, const Body& body) {
  const auto looks_up = [](const Operand& operand) { return !operand.lookups.empty(); };
  if (numel(body.sizes) < kLeastElements || std::ranges::any_of(body.operands, looks_up) ||
      std::ranges::any_of(body.stores, looks_up, &Store::target)) {
    return false;
  }
  for (int index = 0; index < std::ssize(body.operands); ++index) {
    if (const std::optional<Axes> axes = crossed_axes(body, body.operands[index])) {
      plan(launches, body, index, *axes);
      return true;
    }
  }
  return false;
}

}  // namespace pumice::kernels
