#include "kernels/tally/tally.h"

#include <algorithm>

#include "kernels/map/map.h"
#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

constexpr int kRun = 4;
constexpr int kCachedBins = 1024;
constexpr int kWorkgroupsPerCore = 8;

// The body, with the elements of an operand in place of its result.
Body fed_from(Body body, Operand source) {
  if (source.kind == Operand::Kind::Memory) source.strides = Layout::contiguous(body.sizes).strides;
  for (Operand& operand : body.operands) {
    if (operand.kind == Operand::Kind::Result) operand = source;
  }
  body.results.clear();
  return body;
}

// Whether all that the body does is to put its result at the start of a buffer.
bool only_stores(const Body& body) {
  const auto& [target, value] = body.stores[0];
  return body.stores.size() == 1 && body.rank() == 1 && value.argument_index() >= 0 &&
         body.operands[value.argument_index()].kind == Operand::Kind::Result &&
         body.layout(target) == Layout::contiguous(body.sizes);
}

}  // namespace

void plan_tally(Launches& launches, Tally tally, const Body& keys, const Body& terms,
                const Body& output) {
  const std::int64_t length = numel(keys.sizes);
  const std::int64_t count = numel(output.sizes);
  const DType dtype = terms.values[0].dtype();
  check_addressable(std::max(length, count), INT32_MAX);
  const bool is_direct = only_stores(output);
  const Operand bins = is_direct ? output.stores[0].target : launches.scratch(dtype, {count});
  plan_map(launches,
           fed_from(Body::writing({count}, bins), {Operand::Kind::Number, dtype, 0, {0}}));

  const int threads = std::min(256, launches.capabilities.max_threads);
  Shader shader(launches, "kernels/tally/tally.glsl", threads);
  shader.accessors(keys, {all_dims(keys.rank())}, {{"keys"}});
  shader.accessors(terms, {all_dims(terms.rank())}, {{"terms"}});
  shader.buffer("bins", bins.id, Access::Write);
  shader.define("ATOMIC", std::string(tally == Tally::Sum ? "atomicAdd" : "atomicMax"));
  shader.define("IS_MAX", tally == Tally::UnsignedMax);
  shader.define("WORDS", size_of(dtype) / 4);
  shader.define("WIDE_ATOMICS", size_of(dtype) == 8 && launches.capabilities.int64_atomics);
  shader.define("RUN", kRun);
  shader.define("CACHED_BINS", kCachedBins);
  shader.define("ALL_CACHED", count <= kCachedBins);
  shader.size("elements", length);
  shader.size("bin_count", count);
  shader.launch(std::min<std::int64_t>(ceil_div(length, threads * kRun),
                                       kWorkgroupsPerCore * launches.capabilities.cores));

  if (!is_direct) plan_map(launches, fed_from(output, bins));
}

}  // namespace pumice::kernels
