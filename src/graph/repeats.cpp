#include "graph/repeats.h"

#include <algorithm>

namespace pumice::graph {
namespace {

using kernels::Body;
using kernels::BufferId;
using kernels::Operand;

// Digests bodies, with their buffers numbered in order of appearance. It names every member, so
// that a new one cannot be forgotten.
struct Describer {
  const kernels::Launches& launches;
  Hasher hasher;
  SmallVector<BufferId, 12> buffers{};

  void add_buffer(BufferId id) {
    const auto found = std::ranges::find(buffers, id);
    hasher << found - buffers.begin() << launches.buffer_bytes[id]
           << (id < std::ssize(launches.is_per_call) && launches.is_per_call[id]);
    if (found == buffers.end()) buffers.push_back(id);
  }

  void add(const Operand& operand) {
    const auto& [kind, dtype, id, strides, offset, alignment, lookups, number, is_image] = operand;
    hasher << kind << dtype << strides << offset << alignment << is_image << lookups.size();
    if (kind == Operand::Kind::Memory) {
      add_buffer(id);
    } else {
      hasher << id << number.dtype() << number.bits(number.dtype());
    }
    for (const auto& [index, size, stride, wraps] : lookups) {
      hasher << index.hash() << size << stride << wraps;
    }
  }

  void add(const Body& body) {
    const auto& [sizes, origins, operands, values, results, stores] = body;
    hasher << sizes << origins << operands.size() << values.size() << results.size()
           << stores.size();
    for (const Operand& operand : operands) add(operand);
    for (const Expr& value : values) hasher << value.hash();
    for (const DType result : results) hasher << result;
    for (const auto& [target, value] : stores) {
      add(target);
      hasher << value.hash();
    }
  }
};

}  // namespace

void Repeats::add(Hasher kind, std::span<const Body> inputs, std::span<const Body> outputs,
                  const std::function<void()>& plan) {
  Describer describer{launches_, kind << inputs.size()};
  for (const Body& body : inputs) describer.add(body);
  for (const Body& body : outputs) describer.add(body);
  const auto [entry, is_new] = originals_.try_emplace(describer.hasher.digest());
  if (!is_new) return repeat(entry->second, std::move(describer.buffers));

  const std::size_t first_launch = launches_.list.size();
  auto scratch = static_cast<BufferId>(launches_.buffer_bytes.size());
  plan();
  while (scratch < std::ssize(launches_.buffer_bytes)) describer.buffers.push_back(scratch++);
  entry->second = {std::move(describer.buffers), first_launch, launches_.list.size()};
}

void Repeats::repeat(const Original& original, Buffers buffers) {
  while (buffers.size() < original.buffers.size()) {
    buffers.push_back(
        launches_.add_buffer(launches_.buffer_bytes[original.buffers[buffers.size()]]));
  }
  const auto rename = [&](auto& uses) {
    for (auto& use : uses) {
      const auto found = std::ranges::find(original.buffers, use.buffer);
      if (found != original.buffers.end()) use.buffer = buffers[found - original.buffers.begin()];
    }
  };
  for (std::size_t i = original.first_launch; i < original.end_launch; ++i) {
    kernels::Launch& launch = launches_.list.emplace_back(launches_.list[i]);
    launch.wave = static_cast<int>(launches_.list.size()) - 1;
    rename(launch.addresses);
    rename(launch.reads);
    rename(launch.writes);
  }
}

}  // namespace pumice::graph
