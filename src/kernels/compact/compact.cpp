#include "kernels/compact/compact.h"

#include <algorithm>

#include "kernels/scan/scan.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

constexpr int kThreads = 128;
constexpr int kRun = 16;
constexpr std::int64_t kTile = kThreads * kRun;
// Up to here, each workgroup adds up the counts before its own, which saves launches.
constexpr std::int64_t kMostUnscannedTiles = 8 * kThreads;

}  // namespace

void plan_compact(Launches& launches, const Body& mask, const Body& source, const Body& output) {
  const std::int64_t length = numel(mask.sizes);
  const std::int64_t wanted = numel(output.sizes);
  check_addressable(std::max(length, wanted) + kTile, INT32_MAX);
  const std::int64_t tiles = ceil_div(length, kTile);
  const bool is_scanned = tiles > kMostUnscannedTiles;
  const Operand counts = launches.scratch(DType::Int32, {tiles});
  const Body reading = Body::reading({tiles}, counts);
  const Body writing = Body::writing({tiles}, counts);

  const auto launch = [&](bool only_counts) {
    Shader shader(launches, "kernels/compact/compact.glsl", kThreads);
    shader.accessors(mask, {all_dims(mask.rank())}, {{"wide", 0, kRun}, {"single"}});
    shader.accessors(only_counts ? writing : output, {all_dims(only_counts ? 1 : output.rank())},
                     {{"target"}});
    if (!only_counts) shader.accessors(source, {all_dims(source.rank())}, {{"source"}});
    if (!only_counts && tiles > 1) shader.accessors(reading, {{0}}, {{"counts"}});
    shader.define("RUN", kRun);
    if (!only_counts) shader.define("DECODE", fmt::format("decode_{}", source.values[0].dtype()));
    shader.define("ONLY_COUNTS", only_counts);
    shader.define("ONE_TILE", tiles == 1);
    shader.define("SCANNED", is_scanned && !only_counts);
    shader.size("elements", length);
    shader.size("wanted", wanted);
    shader.size("tiles", tiles);
    shader.launch(tiles);
  };
  if (tiles > 1) launch(true);
  if (is_scanned) plan_scan(launches, Scan::Sum, 0, reading, writing);
  launch(false);
}

}  // namespace pumice::kernels
