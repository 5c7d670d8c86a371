// The optimisations that a graph gets. None changes a result by more than rounding, and each can be
// turned off by its name in PUMICE_DISABLE.
#pragma once

namespace pumice::graph {

// The defaults are those of eager mode.
struct Passes {
  bool dead_code = true;    // skips what no output needs
  bool common_code = true;  // computes equal nodes once
  bool fusion = true;
  bool arena = true;     // lets temporaries share memory
  bool in_place = true;  // updates part of an array without copying the rest

  bool folding = false;   // computes and packs ahead what depends on weights alone
  bool packing = false;   // lets folding keep a second copy of a weight, in a quicker layout
  bool layout = false;    // lets lowerings choose other strides than PyTorch's
  bool images = false;    // reads weights and activations as images, on a GPU that has them
  bool siblings = false;  // merges products of one input with several weights
  bool schedule = false;  // groups independent launches
  bool baking = false;    // makes sizes constants of the shaders
  bool replay = false;    // records the launches once

  bool tuning = false;  // times a kernel's candidates, and keeps the winner; only on request

  // Every pass that PUMICE_DISABLE does not name.
  static Passes for_programs();
};

}  // namespace pumice::graph
