#include "gpu/quirks.h"

#include <algorithm>
#include <array>

#include "gpu/context.h"
#include "gpu/device.h"

namespace pumice::gpu {
namespace {

using enum vk::DriverId;

struct Row {
  vk::DriverId driver;
  Quirks quirks;
};

constexpr auto kTable = std::to_array<Row>({
    {eQualcommProprietary, {.prefers_images = true}},
    {eMesaTurnip, {.prefers_images = true}},
    // The products' cost model was fitted on this driver.
    {eNvidiaProprietary, {.trusts_matrices = true}},
    // Lavapipe stands in for GPUs, so it takes every path that it offers.
    {eMesaLlvmpipe, {.trusts_matrices = true, .may_cut_loops = true}},
});

}  // namespace

Quirks quirks_of(std::uint32_t driver) {
  const auto* const row =
      std::ranges::find(kTable, static_cast<vk::DriverId>(driver), &Row::driver);
  return row != kTable.end() ? row->quirks : Quirks();
}

const Quirks& quirks_of(const Device& device) { return device.context().traits.quirks; }

}  // namespace pumice::gpu
