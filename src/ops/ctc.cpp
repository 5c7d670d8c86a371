// The sequential step of CTC loss. Its lengths come as lists, so python/pumice/_ctc.py does the
// rest.
#include "graph/lattice.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Value ctc_paths(const Value& scores, const Value& skips) {
  check(scores.rank() == 3 && skips.dtype() == DType::Bool,
        "needs scores of 3 dims and bool skips, got sizes {} and {}", scores.sizes(),
        skips.dtype());
  check(scores.dtype() == DType::Float32, Fault::Unsupported, "it has no kernel for {}",
        scores.dtype());
  return path_totals(scores, skips);
}

const Family kCtc([](Registry& ops) {
  ops.define("pumice::ctc_paths(Tensor scores, Tensor skips) -> Tensor", ctc_paths);
});

}  // namespace
}  // namespace pumice::ops
