#include "graph/loop_guard.h"

#include <utility>

#include "base/hash.h"
#include "gpu/compiler.h"
#include "gpu/complaints.h"

namespace pumice::graph {

void guard_loops(kernels::Launch& launch) {
  static const auto complaint = static_cast<std::uint32_t>(gpu::complaint_index(
      "a kernel needed more than the 65,535 rounds of loops that this driver allows a thread, so "
      "its result is wrong: use Mesa 26.2 or later, or smaller tensors"));
  launch.addresses.push_back({static_cast<int>(launch.words.size()), kernels::kFaultBuffer, 0});
  launch.words.insert(launch.words.end(), {0, 0, complaint});
  launch.key = (Hasher() << launch.key << "guarded").digest();
  launch.source = [plain = std::move(launch.source)] {
    gpu::ShaderSource source = plain();
    gpu::add_macro(source, "GUARDS_LOOPS");
    return source;
  };
}

}  // namespace pumice::graph
