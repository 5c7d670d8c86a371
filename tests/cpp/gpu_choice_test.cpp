#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "gpu/choice.h"

namespace pumice::gpu {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Candidate candidate(const char* name, DeviceKind kind, std::uint8_t id, bool usable = true) {
  return {.info = {.name = name}, .kind = kind, .uuid = {id}, .meets_baseline = usable};
}

const std::vector<Candidate> kMachine{
    candidate("llvmpipe (LLVM 20)", DeviceKind::Software, 1),
    candidate("Intel UHD 770", DeviceKind::Integrated, 2),
    candidate("GeForce RTX 4090", DeviceKind::Discrete, 3),
    candidate("GeForce RTX 4090", DeviceKind::Discrete, 3),
    candidate("GeForce RTX 4090", DeviceKind::Discrete, 4),
    candidate("Radeon HD 7750", DeviceKind::Discrete, 5, false),
};

TEST(DeviceChoice, RanksGpusAndDropsDuplicates) {
  EXPECT_THAT(choose_devices(kMachine, ""), ElementsAre(2, 4, 1));
}

TEST(DeviceChoice, PicksByRankOrPartOfTheName) {
  EXPECT_THAT(choose_devices(kMachine, "1"), ElementsAre(4));
  EXPECT_THAT(choose_devices(kMachine, "intel uhd , 4090"), ElementsAre(1, 2));
  EXPECT_THAT(choose_devices(kMachine, "llvmpipe,LLVMpipe"), ElementsAre(0, 0));
}

TEST(DeviceChoice, ListsTheDevicesWhenNoneMatches) {
  for (const char* selection : {"4", "-1", "radeon", "0,,1"}) {
    EXPECT_THAT([&] { choose_devices(kMachine, selection); },
                ThrowsMessage<Error>(AllOf(HasSubstr("matches no device"), HasSubstr("2: Intel"),
                                           HasSubstr("7750 lacks Vulkan 1.2"))));
  }
}

TEST(DeviceChoice, UsesSoftwareOnlyWhenNamed) {
  EXPECT_THAT([] { choose_devices({kMachine[0]}, ""); },
              ThrowsMessage<Error>(AllOf(HasSubstr("PUMICE_DEVICE"), HasSubstr("0: llvmpipe"))));
}

TEST(DeviceChoice, AsksForADriverWhenThereIsNoDevice) {
  EXPECT_THAT([] { choose_devices({}, ""); },
              ThrowsMessage<Error>(AllOf(HasSubstr("Vulkan driver"), HasSubstr("libEGL"))));
}

}  // namespace
}  // namespace pumice::gpu
