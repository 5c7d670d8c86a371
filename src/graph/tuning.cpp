#include "graph/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <utility>

#include "base/hash.h"
#include "gpu/disk_cache.h"

namespace pumice::graph {
namespace {

using kernels::Launch;
using kernels::Launches;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A sample is long beside the wait for its end, and the best of a few sheds the noise.
constexpr Seconds kSampleTime{1e-3};
constexpr int kSamples = 5;
// The cost model's favourite stays unless another beats it by more than noise.
constexpr double kMargin = 0.98;

// One device's winners, as lines of a key and a candidate's number in one file of the cache.
class Winners {
 public:
  static Winners& of(const gpu::Device& device) {
    static std::mutex mutex;
    static std::map<int, Winners> all;
    const std::scoped_lock lock(mutex);
    return all.try_emplace(device.index(), gpu::devices()[device.index()]).first->second;
  }

  explicit Winners(const gpu::DeviceInfo& info)
      : file_((Hasher() << "winners" << info.name << info.driver).digest()) {
    read();
  }

  bool empty() {
    const std::scoped_lock lock(mutex_);
    return known_.empty();
  }

  std::optional<int> find(std::uint64_t key) {
    const std::scoped_lock lock(mutex_);
    const auto found = known_.find(key);
    return found == known_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(std::uint64_t key, int winner) {
    const std::scoped_lock lock(mutex_);
    known_[key] = winner;
    read();  // what other processes have found since
    std::string text;
    for (const auto& [problem, number] : known_) text += fmt::format("{} {}\n", problem, number);
    cache_.store(file_, text);
  }

 private:
  void read() {
    std::istringstream lines(cache_.load(file_).value_or(""));
    for (std::pair<std::uint64_t, int> line; lines >> line.first >> line.second;)
      known_.insert(line);
  }

  gpu::DiskCache cache_{gpu::DiskCache::default_folder()};
  std::uint64_t file_;
  std::mutex mutex_;
  std::map<std::uint64_t, int> known_;
};

// A candidate's launches alone, on memory of their own. That holds anything, so whatever indices
// they find bad are reported to one more buffer, which nothing reads.
Launches trial_of(const Launches& real, const kernels::Candidates& candidates, int number) {
  Launches trial{.capabilities = real.capabilities,
                 .bake_sizes = real.bake_sizes,
                 .buffer_bytes = real.buffer_bytes};
  candidates(trial, number);
  const kernels::BufferId faults = trial.add_buffer(sizeof(gpu::IndexFault));
  for (Launch& launch : trial.list) {
    launch.parameters.clear();
    for (Launch::Address& address : launch.addresses) {
      if (address.buffer == kernels::kFaultBuffer) address.buffer = faults;
    }
  }
  return trial;
}

Seconds time_of(const Plan& plan, int runs) {
  const Clock::time_point start = Clock::now();
  for (int run = 0; run < runs; ++run) plan.run({}, {});
  plan.device().stream().synchronize();
  return Clock::now() - start;
}

class DeviceTuner final : public kernels::Tuner {
 public:
  DeviceTuner(gpu::Device& device, bool times) : device_(device), times_(times) {}

  int choose(std::uint64_t key, const Launches& launches, int count,
             const kernels::Candidates& candidates) override {
    Winners& winners = Winners::of(device_);
    const std::optional<int> known = winners.find(key);
    if (known && *known >= 0 && *known < count) return *known;
    if (!times_ || count == 1) return 0;

    std::vector<Launches> trials;
    std::vector<Launch> all;
    for (int number = 0; number < count; ++number) {
      const Launches& trial = trials.emplace_back(trial_of(launches, candidates, number));
      all.insert(all.end(), trial.list.begin(), trial.list.end());
    }
    compile_missing(device_, all);
    std::vector<Plan> plans;
    plans.reserve(count);
    for (Launches& trial : trials) plans.emplace_back(device_, std::move(trial));
    const int winner = quickest(plans);
    winners.add(key, winner);
    return winner;
  }

 private:
  gpu::Device& device_;
  bool times_;
};

}  // namespace

int quickest(const std::vector<Plan>& plans) {
  time_of(plans[0], 1);  // waits for earlier work
  int runs = 1;
  while (time_of(plans[0], runs) < kSampleTime) runs *= 2;
  // Candidates take turns, so that a change in the GPU's clock reaches them all.
  std::vector<Seconds> times(plans.size(), Seconds::max());
  for (int sample = 0; sample < kSamples; ++sample) {
    for (std::size_t i = 0; i < plans.size(); ++i) {
      times[i] = std::min(times[i], time_of(plans[i], runs));
    }
  }
  times[0] *= kMargin;
  return static_cast<int>(std::ranges::min_element(times) - times.begin());
}

std::unique_ptr<kernels::Tuner> make_tuner(gpu::Device& device, bool times) {
  if (!times && Winners::of(device).empty()) return nullptr;
  return std::make_unique<DeviceTuner>(device, times);
}

}  // namespace pumice::graph
