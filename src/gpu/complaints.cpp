#include "gpu/complaints.h"

#include <algorithm>
#include <mutex>
#include <vector>

namespace pumice::gpu {
namespace {

struct Complaints {
  std::mutex mutex;
  std::vector<std::string> messages;
};

// Never destroyed, since other threads may still run operators at exit.
Complaints& complaints() {
  static auto* const instance = new Complaints;
  return *instance;
}

}  // namespace

std::int64_t complaint_index(const std::string& message) {
  auto& [mutex, messages] = complaints();
  const std::scoped_lock lock(mutex);
  const std::int64_t position = std::ranges::find(messages, message) - messages.begin();
  if (position == std::ssize(messages)) messages.push_back(message);
  return ~position;
}

std::optional<std::string> complaint_message(std::uint32_t size, std::int64_t index) {
  auto& [mutex, messages] = complaints();
  const std::scoped_lock lock(mutex);
  if (size != kComplaintSize || index >= 0 || ~index >= std::ssize(messages)) return std::nullopt;
  return messages[~index];
}

}  // namespace pumice::gpu
