#include "graph/merger.h"

#include <algorithm>
#include <utility>

#include "gpu/watchdog.h"

namespace pumice::graph {
namespace {

// Within the stream's limit.
constexpr std::size_t kMostWords = 16384;
// The least that Vulkan allows along an axis of the grid.
constexpr std::int64_t kGridLimit = 65535;

// One dispatch: the number of rows, the first workgroup of each row, and then the rows.
class Table {
 public:
  Table(gpu::Device& device, const gpu::Pipeline* pipeline)
      : device_(&device), pipeline_(pipeline) {}

  const gpu::Pipeline* pipeline() const { return pipeline_; }

  void add(const gpu::Dispatch& launch) {
    const bool is_full = starts_.size() + rows_.size() > kMostWords ||
                         work_ + launch.work > gpu::submission_work(*device_);
    if (is_full && !starts_.empty()) launch_and_clear();
    starts_.push_back(static_cast<std::uint32_t>(workgroups_));
    workgroups_ += std::int64_t{launch.grid[0]} * launch.grid[1];
    rows_.insert(rows_.end(), launch.words.begin(), launch.words.end());
    reads_.insert(reads_.end(), launch.reads.begin(), launch.reads.end());
    writes_.insert(writes_.end(), launch.writes.begin(), launch.writes.end());
    work_ += launch.work;
  }

  void launch_and_clear() {
    std::vector<std::uint32_t> words{static_cast<std::uint32_t>(starts_.size())};
    words.insert(words.end(), starts_.begin(), starts_.end());
    words.insert(words.end(), rows_.begin(), rows_.end());
    // The shader takes a buffer, which the stream makes only for more words than it can push.
    words.resize(std::max<std::size_t>(words.size(), device_->capabilities().push_words + 1));
    const std::int64_t lines = ceil_div(workgroups_, kGridLimit);
    const std::array<std::uint32_t, 3> grid{
        static_cast<std::uint32_t>(ceil_div(workgroups_, lines)), static_cast<std::uint32_t>(lines),
        1};
    device_->stream().launch({pipeline_, grid, words, reads_, writes_, work_});
    *this = Table(*device_, pipeline_);
  }

 private:
  gpu::Device* device_;
  const gpu::Pipeline* pipeline_;
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint32_t> rows_;
  std::vector<gpu::Span> reads_;
  std::vector<gpu::Span> writes_;
  std::int64_t workgroups_ = 0;
  std::uint64_t work_ = 0;
};

struct Access {
  std::uint64_t begin;
  std::uint64_t end;
  const void* item;
  bool is_write;
};

// Whether an item writes bytes that another reads or writes.
bool has_conflict(std::vector<Access> accesses) {
  std::ranges::sort(accesses, {}, &Access::begin);
  // Those that may reach past the place where the sweep is.
  std::vector<Access> reads;
  std::vector<Access> writes;
  for (const Access& access : accesses) {
    const auto meets = [&](std::vector<Access>& earlier) {
      std::erase_if(earlier, [&](const Access& other) { return other.end <= access.begin; });
      return std::ranges::any_of(earlier,
                                 [&](const Access& other) { return other.item != access.item; });
    };
    if (meets(writes) || (access.is_write && meets(reads))) return true;
    (access.is_write ? writes : reads).push_back(access);
  }
  return false;
}

}  // namespace

void Merger::add(const Plan& plan, std::span<const gpu::Span> buffers,
                 std::span<const Scalar> parameters) {
  plan.check_parameters(parameters);
  const std::uint64_t bytes = plan.arena().bytes;
  const Item& item =
      items_.emplace_back(&plan.device(), bytes > 0 ? plan.device().allocate(bytes) : nullptr,
                          launches_.size(), plan.launches().size());
  for (std::size_t i = 0; i < item.count; ++i) {
    launches_.emplace_back(plan, i, Bindings{buffers, parameters, item.arena.get()});
  }
}

void Merger::run() const {
  if (are_independent()) return run_together(items_);
  for (const Item& item : items_) run_together({&item, 1});
}

bool Merger::are_independent() const {
  std::vector<Access> accesses;
  for (const Item& item : items_) {
    const auto note = [&](std::span<const gpu::Span> spans, bool is_write) {
      for (const gpu::Span& span : spans) {
        accesses.push_back({span.address(), span.address() + span.size, &item, is_write});
      }
    };
    for (std::size_t i = item.first; i < item.first + item.count; ++i) {
      note(launches_[i].dispatch.reads, false);
      note(launches_[i].dispatch.writes, true);
    }
  }
  return !has_conflict(std::move(accesses));
}

// Each item's first launch, then each item's second, and so on.
void Merger::run_together(std::span<const Item> items) const {
  for (std::size_t stage = 0;; ++stage) {
    std::vector<Table> tables;
    for (const Item& item : items) {
      if (stage >= item.count) continue;
      const gpu::Dispatch& launch = launches_[item.first + stage].dispatch;
      const auto found = std::ranges::find(tables, launch.pipeline, &Table::pipeline);
      (found != tables.end() ? *found : tables.emplace_back(*item.device, launch.pipeline))
          .add(launch);
    }
    if (tables.empty()) return;
    for (Table& table : tables) table.launch_and_clear();
  }
}

}  // namespace pumice::graph
