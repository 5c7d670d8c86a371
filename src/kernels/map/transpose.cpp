#include "kernels/map/transpose.h"

#include <algorithm>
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

void plan(Launches& launches, const Body& body, int index, const Axes& axes) {
  const Operand& source = body.operands[index];
  const Body reader = Body::reading(body.sizes, source);
  Body writer = body;
  writer.operands[index] = {Operand::Kind::Result, source.dtype, 0, Strides(body.rank(), 0)};
  writer.results = {source.dtype};

  const int size = size_of(source.dtype);
  const std::int64_t area = kTileBytes / size;
  const std::int64_t stored = body.extent(axes[Stored]);
  const std::int64_t loaded = body.extent(axes[Loaded]);
  const std::int64_t tile_stored = tile_length(area, stored, loaded);
  const std::int64_t tile_loaded = area / tile_stored;
  const int threads = std::min(kThreads, launches.capabilities.max_threads);
  // Each thread must have a whole vector to load.
  const int most_loaded = kTileBytes / std::max(size, 4) / threads;

  Shader shader(launches, "kernels/map/transpose.glsl", threads);
  shader.accessors(
      reader, axes,
      {{"source", Loaded, std::min(most_loaded, width_along(reader, source, axes, Loaded))}});
  shader.accessors(writer, axes,
                   {{"target", Stored, width_along(writer, body.stores[0].target, axes, Stored)}});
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
  shader.launch(body.extent(axes[Batch]) * ceil_div(stored, tile_stored) *
                ceil_div(loaded, tile_loaded));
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
