// The window primitive: pooling.
#pragma once

#include "graph/graph.h"
#include "kernels/window/window.h"

namespace pumice::graph {

using kernels::Pool;
using kernels::Window;
using kernels::Windows;

// Pools [batch, channels, spatial...] into a dense layout, with one window for each spatial dim.
// Gives the values, widened, and for Pool::Max their places in their channels too.
Values pool(Pool pool, const Value& x, const Windows& windows, const Layout& layout);

}  // namespace pumice::graph
