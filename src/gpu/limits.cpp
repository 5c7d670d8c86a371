#include "gpu/limits.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <glslang/SPIRV/spirv.hpp11>
#include <sstream>
#include <string>
#include <unordered_map>

#include "base/error.h"
#include "base/shape.h"
#include "gpu/features.h"

namespace pumice::gpu {
namespace {

void lower_limit(std::string_view entry, Capabilities& capabilities, Traits& traits) {
  const Capabilities baseline;
  const std::string_view name = entry.substr(0, entry.find('='));
  const std::string_view digits = entry.substr(std::min(name.size() + 1, entry.size()));
  const auto value = [&](std::int64_t least, std::int64_t most = INT64_MAX) {
    std::int64_t number = 0;
    const char* const end = std::to_address(digits.end());
    const bool is_whole = std::from_chars(std::to_address(digits.begin()), end, number).ptr == end;
    check(is_whole && number >= least, Fault::Value,
          "PUMICE_LIMITS: {} needs a whole number of at least {}, got '{}'", name, least, digits);
    return std::min(number, most);
  };
  if (name == "max_threads") {
    capabilities.max_threads = value(baseline.max_threads, capabilities.max_threads);
  } else if (name == "shared_bytes") {
    capabilities.shared_bytes = value(baseline.shared_bytes, capabilities.shared_bytes);
  } else if (name == "push_words") {
    capabilities.push_words = value(baseline.push_words, capabilities.push_words);
  } else if (name == "workgroups") {
    for (std::uint32_t& most : traits.largest_grid) most = value(UINT16_MAX, most);
  } else if (name == "allocation_bytes") {
    traits.largest_allocation = value(64 << 20, traits.largest_allocation);
  } else if (name == "submission_work") {
    traits.submission_work = value(1, traits.submission_work);
  } else if (name == "image_bytes") {
    capabilities.image_bytes =
        std::bit_floor<std::uint64_t>(value(1 << 20, capabilities.image_bytes));
  } else if (name == "cores") {
    capabilities.cores = value(1, 1024);
  } else if (name == "subgroup_size") {
    const auto lanes = std::bit_floor<unsigned>(value(4, 128));
    if (!capabilities.subgroups) capabilities.subgroup_size = lanes;
  } else {
    fail(Fault::Value,
         "PUMICE_LIMITS: '{}' is none of max_threads, shared_bytes, push_words, workgroups, "
         "allocation_bytes, submission_work, image_bytes, cores and subgroup_size",
         name);
  }
}

// What a shader takes of a core. Shared memory is laid out by the rules of storage buffers, which
// Vulkan gives as the most that a driver may use.
class Footprint {
 public:
  explicit Footprint(std::span<const std::uint32_t> spirv) {
    constexpr std::size_t kHeaderWords = 5;
    for (auto rest = spirv.subspan(kHeaderWords); !rest.empty();) {
      const std::size_t words = rest[0] >> spv::WordCountShift;
      read(spv::Op{rest[0] & spv::OpCodeMask}, rest.subspan(1, words - 1));
      rest = rest.subspan(words);
    }
  }

  std::int64_t threads() const { return threads_; }
  std::int64_t shared_bytes() const { return shared_.bytes; }

 private:
  struct Type {
    std::int64_t bytes = 0;
    std::int64_t alignment = 1;

    void append(const Type& member) {
      bytes = round_up(bytes, member.alignment) + member.bytes;
      alignment = std::max(alignment, member.alignment);
    }
    Type repeated(std::int64_t count) const {
      return {round_up(bytes, alignment) * count, alignment};
    }
  };

  void read(spv::Op op, std::span<const std::uint32_t> operands) {
    using enum spv::Op;
    switch (op) {
      case OpExecutionMode:
        if (spv::ExecutionMode{operands[1]} != spv::ExecutionMode::LocalSize) return;
        threads_ = std::int64_t{operands[2]} * operands[3] * operands[4];
        return;
      case OpConstant:
        constants_[operands[1]] = operands[2];
        return;
      case OpTypeBool:
        types_[operands[0]] = {4, 4};
        return;
      case OpTypeInt:
      case OpTypeFloat:
        types_[operands[0]] = {operands[1] / 8, operands[1] / 8};
        return;
      case OpTypeVector: {
        const std::int64_t bytes = types_[operands[1]].bytes;
        types_[operands[0]] = {bytes * operands[2], bytes * std::bit_ceil(operands[2])};
        return;
      }
      case OpTypeArray:
        types_[operands[0]] = types_[operands[1]].repeated(constants_[operands[2]]);
        return;
      case OpTypeStruct:
        for (const std::uint32_t id : operands.subspan(1)) types_[operands[0]].append(types_[id]);
        return;
      case OpTypePointer:  // stands for what it points to
        types_[operands[0]] = types_[operands[2]];
        return;
      case OpVariable:
        if (spv::StorageClass{operands[2]} != spv::StorageClass::Workgroup) return;
        shared_.append(types_[operands[0]]);
        return;
      default:
        return;
    }
  }

  std::unordered_map<std::uint32_t, Type> types_;
  std::unordered_map<std::uint32_t, std::uint32_t> constants_;
  std::int64_t threads_ = 1;
  Type shared_;
};

}  // namespace

void lower_limits(std::string_view list, Capabilities& capabilities, Traits& traits) {
  std::istringstream entries{std::string(list)};
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    if (!entry.empty()) lower_limit(entry, capabilities, traits);
  }
}

void check_fits(std::string_view name, std::span<const std::uint32_t> spirv,
                const Capabilities& capabilities) {
  const Footprint needs(spirv);
  check(needs.threads() <= capabilities.max_threads,
        "shader {} has {} threads, and this GPU allows {}", name, needs.threads(),
        capabilities.max_threads);
  check(needs.shared_bytes() <= capabilities.shared_bytes,
        "shader {} has {} bytes of shared memory, and this GPU allows {}", name,
        needs.shared_bytes(), capabilities.shared_bytes);
}

}  // namespace pumice::gpu
