#include "kernels/rows/rows.h"

#include "base/error.h"

namespace pumice::kernels {

void plan_rows(Launches&, const Body&, const std::vector<Reduction>&) {
  fail(Fault::Unsupported, "there is no reduction kernel");
}

}  // namespace pumice::kernels
