#include "graph/passes.h"

#include "base/settings.h"

namespace pumice::graph {

Passes Passes::for_programs() {
  return {.dead_code = !is_disabled("dead_code"),
          .common_code = !is_disabled("common_code"),
          .fusion = !is_disabled("fusion"),
          .arena = !is_disabled("arena"),
          .in_place = !is_disabled("in_place"),
          .folding = !is_disabled("folding"),
          .packing = !is_disabled("packing"),
          .layout = !is_disabled("layout"),
          .images = !is_disabled("images"),
          .siblings = !is_disabled("siblings"),
          .schedule = !is_disabled("schedule"),
          .baking = !is_disabled("baking"),
          .replay = !is_disabled("replay")};
}

}  // namespace pumice::graph
