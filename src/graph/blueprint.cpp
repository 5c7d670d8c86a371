#include "graph/blueprint.h"

#include <utility>

#include "graph/emit.h"
#include "graph/schedule.h"

namespace pumice::graph {

Blueprint draw_up(const Graph& graph, const gpu::Capabilities& capabilities,
                  kernels::Tuner* tuner) {
  kernels::Launches launches{
      .capabilities = capabilities, .bake_sizes = graph.passes().baking, .tuner = tuner};
  std::vector<Image> images = emit(graph, launches);
  if (graph.passes().schedule) schedule(launches);
  const auto first_temporary =
      static_cast<kernels::BufferId>(graph.inputs().size() + graph.outputs().size());
  Arena arena = place_buffers(launches, first_temporary, graph.passes().arena);
  return {std::move(launches.list), std::move(launches.buffer_bytes), first_temporary,
          std::move(arena), std::move(images)};
}

}  // namespace pumice::graph
