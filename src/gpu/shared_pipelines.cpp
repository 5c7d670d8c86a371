#include "gpu/shared_pipelines.h"

#include "gpu/fork.h"
#include "gpu/pipelines.h"
#include "gpu/watchdog.h"

namespace pumice::gpu {

std::shared_ptr<const Pipeline> share_pipeline(Device& device, std::uint64_t key,
                                               const std::function<ShaderSource()>& source,
                                               std::uint64_t work) {
  check_not_forked();
  return device.context().pipelines->share(key, source, work > submission_work(device));
}

void trim_pipelines(Device& device) { device.context().pipelines->trim(); }

}  // namespace pumice::gpu
