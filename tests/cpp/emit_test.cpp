// From graphs to launches, with no device. Lavapipe forgives faults that only show here.
#include "graph/emit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "graph/builder.h"

namespace pumice::graph {
namespace {

// The shader that fills the first half of an input in place.
std::string shader_of_update(int alignment) {
  Graph graph;
  const Value x = graph.input(DType::Float32, Layout::contiguous({16}), {0, alignment});
  const Value ones = full(graph, {8}, 1, DType::Float32);
  graph.write(x, update(x, narrow(x, 0, 0, 8).layout, ones));
  const gpu::Capabilities device;
  kernels::Launches launches{device};
  emit(graph, launches);
  EXPECT_EQ(launches.list.size(), 1);
  return launches.list.at(0).source().text;
}

TEST(Emit, AnUpdateInPlaceKeepsToItsInputsAlignment) {
  EXPECT_THAT(shader_of_update(16), testing::HasSubstr("store_chunk128"));
  EXPECT_THAT(shader_of_update(4), testing::Not(testing::HasSubstr("store_chunk128")));
}

// A folded constant's plan is found by digest, and it loads as its sources' alignments allow.
TEST(Emit, NodesOverDifferentlyAlignedInputsDiffer) {
  const auto digest = [](int alignment) {
    Graph graph;
    return copy(graph.input(DType::Float32, Layout::contiguous({16}), {0, alignment})).node->digest;
  };
  EXPECT_EQ(digest(16), digest(16));
  EXPECT_NE(digest(16), digest(4));
}

TEST(Emit, ARepeatedKernelGetsItsOwnBuffers) {
  Graph graph;
  const Layout layout = Layout::contiguous({1 << 20});
  for (int name = 0; name < 2; ++name) {
    const Value x = graph.input(DType::Float32, layout, {name});
    graph.output(reduce(Reduction::Sum, x, {0}, false));
  }
  const gpu::Capabilities device;
  kernels::Launches launches{device};
  emit(graph, launches);
  ASSERT_EQ(launches.list.size(), 4);
  for (int sum = 0; sum < 2; ++sum) {
    const kernels::Launch& parts = launches.list[2 * sum];
    const kernels::Launch& whole = launches.list[2 * sum + 1];
    EXPECT_EQ(parts.reads[0].buffer, sum);
    EXPECT_EQ(parts.writes[0].buffer, 4 + sum);
    EXPECT_EQ(whole.reads[0].buffer, 4 + sum);
    EXPECT_EQ(whole.writes[0].buffer, 2 + sum);
  }
}

}  // namespace
}  // namespace pumice::graph
