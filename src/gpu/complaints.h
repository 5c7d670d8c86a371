// Errors that only a kernel can find, such as a negative probability.
//
// They travel in the stream's IndexFault, as a bad index into a dim of a reserved size.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pumice::gpu {

inline constexpr std::uint32_t kComplaintSize = UINT32_MAX;

// The negative index that stands for a message from now on. Messages are kept, so they must not
// hold sizes or other values.
std::int64_t complaint_index(const std::string& message);

std::optional<std::string> complaint_message(std::uint32_t size, std::int64_t index);

}  // namespace pumice::gpu
