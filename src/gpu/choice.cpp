#include "gpu/choice.h"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string>

#include "base/error.h"

namespace pumice::gpu {
namespace {

using Positions = std::vector<std::size_t>;

Positions rank(const std::vector<Candidate>& candidates) {
  Positions ranked;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    // Two drivers, or two copies of one, may offer the same device.
    const bool repeated = std::ranges::any_of(
        ranked, [&](std::size_t kept) { return candidates[kept].uuid == candidates[i].uuid; });
    if (candidates[i].meets_baseline && !repeated) ranked.push_back(i);
  }
  std::ranges::sort(ranked, {}, [&](std::size_t i) { return std::pair(candidates[i].kind, i); });
  return ranked;
}

std::string describe(const std::vector<Candidate>& candidates, const Positions& ranked) {
  std::string text;
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    text += fmt::format("\n  {}: {}", i, candidates[ranked[i]].info.name);
  }
  for (const Candidate& candidate : candidates) {
    if (candidate.meets_baseline) continue;
    text += fmt::format("\n  unusable: {} lacks Vulkan 1.2 with buffer device addresses",
                        candidate.info.name);
  }
  return text.empty() ? "Vulkan lists no device." : "Vulkan lists:" + text;
}

bool contains_ignoring_case(std::string_view text, std::string_view part) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return !std::ranges::search(text, part, {}, lower, lower).empty();
}

std::size_t find(const std::vector<Candidate>& candidates, const Positions& ranked,
                 const std::string& word) {
  for (std::size_t i = 0; i < ranked.size(); ++i) {
    // A longer number is a model, such as 4090.
    const bool is_rank = word.size() <= 2 && word.find_first_not_of("0123456789") == word.npos;
    if (is_rank ? word == std::to_string(i)
                : contains_ignoring_case(candidates[ranked[i]].info.name, word)) {
      return ranked[i];
    }
  }
  fail(Fault::Device,
       "'{}' in PUMICE_DEVICE matches no device: give an index or part of a name, or unset it. {}",
       word, describe(candidates, ranked));
}

}  // namespace

Positions choose_devices(const std::vector<Candidate>& candidates, std::string_view selection) {
  const Positions ranked = rank(candidates);
  Positions chosen;
  std::istringstream words{std::string(selection)};
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    word.erase(word.find_last_not_of(' ') + 1);
    chosen.push_back(find(candidates, ranked, word));
  }
  if (!chosen.empty()) return chosen;

  std::ranges::copy_if(ranked, std::back_inserter(chosen),
                       [&](std::size_t i) { return candidates[i].kind != DeviceKind::Software; });
  check(!chosen.empty(), Fault::Device,
        "no usable GPU: install or update its Vulkan driver (in a container, NVIDIA's also needs "
        "libEGL and libglvnd), or name a software device in PUMICE_DEVICE. {}",
        describe(candidates, ranked));
  return chosen;
}

}  // namespace pumice::gpu
