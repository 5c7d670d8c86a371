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
  std::uint32_t least_version = 0;
};

// The first row that fits a driver is its own.
constexpr auto kTable = std::to_array<Row>({
    {eQualcommProprietary, {.prefers_images = true}},
    {eMesaTurnip, {.prefers_images = true}},
    // The products' cost model was fitted on this driver.
    {eNvidiaProprietary, {.trusts_matrices = true}},
    // Lavapipe stands in for GPUs, so it takes every path that it offers.
    {eMesaLlvmpipe, {.trusts_matrices = true}, vk::makeApiVersion(0U, 26U, 2U, 0U)},
    {eMesaLlvmpipe, {.trusts_matrices = true, .may_cut_loops = true}},
});

}  // namespace

Quirks quirks_of(std::uint32_t driver, std::uint32_t version) {
  const auto* const row = std::ranges::find_if(kTable, [&](const Row& one) {
    return one.driver == static_cast<vk::DriverId>(driver) && version >= one.least_version;
  });
  return row != kTable.end() ? row->quirks : Quirks();
}

const Quirks& quirks_of(const Device& device) { return device.context().traits.quirks; }

}  // namespace pumice::gpu
