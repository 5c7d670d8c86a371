#include "trial.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>

#include "base/error.h"
#include "runtime/executable.h"

namespace pumice::cli {
namespace {

using runtime::Ref;
using Bytes = std::vector<std::byte>;

std::uint64_t encode(double value, DType dtype) {
  if (dtype == DType::Float16) return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
  return Scalar(value).bits(dtype) >> (dtype == DType::BFloat16 ? 16 : 0);
}

double decode(std::uint64_t bits, DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return static_cast<double>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits)));
    case DType::BFloat16:
      return decode(bits << 16, DType::Float32);
    case DType::Float32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::Float64:
      return std::bit_cast<double>(bits);
    case DType::UInt8:
      return static_cast<double>(bits);
    default:
      const int unused = 64 - 8 * size_of(dtype);
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
  }
}

gpu::BufferPtr upload(gpu::Device& device, const Array& array) {
  const std::size_t size = size_of(array.dtype);
  Bytes bytes(array.count() * size);
  for (std::int64_t i = 0; i < array.count(); ++i) {
    const std::uint64_t bits = encode(array[i], array.dtype);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  gpu::BufferPtr buffer = device.allocate(bytes.size());
  device.stream().upload({buffer.get(), 0, bytes.size()}, bytes.data());
  return buffer;
}

// A complex number is compared as two reals.
DType part_of(DType dtype) { return is_complex(dtype) ? DType::Float32 : dtype; }

Numbers download(gpu::Device& device, gpu::Buffer* buffer, const runtime::Outcome::View& view) {
  Bytes bytes(view.layout.numel() * size_of(view.dtype));
  device.stream().download(bytes.data(), {buffer, 0, bytes.size()});
  const DType dtype = part_of(view.dtype);
  const std::size_t size = size_of(dtype);
  Numbers values(bytes.size() / size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = decode(bits, dtype);
  }
  return values;
}

// Several roundings in a 16-bit dtype, or those of a long sum in a wider one.
double relative_room(DType dtype) {
  if (dtype == DType::BFloat16) return 0x1p-5;
  if (dtype == DType::Float16) return 0x1p-8;
  if (dtype == DType::Float32) return 0x1p-16;
  return dtype == DType::Float64 ? 0x1p-45 : 0;
}

// Empty if they agree.
std::string compare(const Numbers& actual, const Numbers& expected, DType dtype) {
  if (actual.size() != expected.size()) {
    return fmt::format("{} values, expected {}", actual.size(), expected.size());
  }
  // A sum that cancels errs by as much as its neighbours do.
  double usual = 0;
  for (const double value : expected) usual += std::isfinite(value) ? std::abs(value) : 0;
  usual /= static_cast<double>(expected.size());
  const auto is_wrong = [&](std::size_t i) {
    if (std::isnan(expected[i])) return !std::isnan(actual[i]);
    if (std::isinf(expected[i])) return actual[i] != expected[i];
    const double room = relative_room(dtype) * (std::abs(expected[i]) + usual);
    return std::isnan(actual[i]) || std::abs(actual[i] - expected[i]) > room;
  };
  auto wrong = std::views::iota(0UZ, actual.size()) | std::views::filter(is_wrong);
  if (wrong.empty()) return {};
  const std::size_t first = wrong.front();
  return fmt::format("{} of {} {} values are wrong: number {} is {:.8g}, expected {:.8g}",
                     std::ranges::distance(wrong), actual.size(), dtype, first, actual[first],
                     expected[first]);
}

}  // namespace

Argument::Argument(std::initializer_list<std::int64_t> list) {
  auto& items = term.held.emplace<std::vector<runtime::Term>>();
  for (const std::int64_t item : list) items.push_back({Scalar(item)});
}

Array Trial::input(DType dtype, const Shape& sizes, Numbers values) {
  program_.inputs.push_back({fmt::format("input{}", refs_)});
  return inputs_.emplace_back(Ref{refs_++}, dtype, sizes, std::move(values));
}

Array Trial::reals(DType dtype, const Shape& sizes) {
  // Every bit of a float32 counts, which shows a driver that computes in less.
  const int bits = size_of(dtype) == 2 ? 7 : 23;
  Numbers values(numel(sizes));
  for (double& value : values) value = std::ldexp(random_() >> (63 - bits), -bits) - 1;
  return input(dtype, sizes, std::move(values));
}

Array Trial::integers(DType dtype, const Shape& sizes, std::int64_t least, std::int64_t most) {
  Numbers values(numel(sizes));
  for (double& value : values) {
    value = static_cast<double>(least) + static_cast<double>(random_() % (most - least + 1));
  }
  return input(dtype, sizes, std::move(values));
}

void Trial::make_weight(const Array& array) { program_.inputs[array.ref.id].is_weight = true; }

bool Trial::has_weights() const {
  return std::ranges::any_of(program_.inputs, &runtime::Program::Input::is_weight);
}

Ref Trial::call(std::string op, const std::vector<Argument>& arguments) {
  return call(std::move(op), arguments, 1).front();
}

std::vector<Ref> Trial::call(std::string op, const std::vector<Argument>& arguments, int results) {
  runtime::Instruction& instruction = program_.instructions.emplace_back(std::move(op));
  for (const Argument& argument : arguments) instruction.positional.push_back(argument.term);
  for (int i = 0; i < results; ++i) instruction.results.push_back({refs_++});
  return instruction.results;
}

void Trial::expect(Ref result, Numbers values) {
  program_.outputs.push_back({{result}});
  expected_.push_back(std::move(values));
}

Finding Trial::run(gpu::Device& device) const {
  if (std::ranges::contains(inputs_, DType::Float64, &Array::dtype) &&
      !device.capabilities().float64) {
    return {.is_skipped = true};
  }
  std::vector<gpu::BufferPtr> buffers;
  std::vector<runtime::Input> inputs;
  for (const Array& array : inputs_) {
    gpu::Buffer* const buffer = buffers.emplace_back(upload(device, array)).get();
    inputs.emplace_back(runtime::Tensor{array.dtype,
                                        array.sizes,
                                        Layout::contiguous(array.sizes).strides,
                                        {buffer, 0, buffer->size}});
  }
  runtime::Executable executable(device, program_);
  const runtime::Outcome outcome = executable.run(inputs);

  Finding finding;
  for (std::size_t i = 0; i < expected_.size() && finding.problem.empty(); ++i) {
    const auto& view = std::get<runtime::Outcome::View>(outcome.outputs[i]);
    const Numbers actual = download(device, outcome.buffers[view.index].get(), view);
    finding.problem = compare(actual, expected_[i], part_of(view.dtype));
    if (!finding.problem.empty() && expected_.size() > 1) {
      finding.problem.insert(0, fmt::format("in result {}, ", i));
    }
  }
  // A report has no values, so it takes a run of its own.
  const runtime::Report report = executable.report(inputs, false);
  device.stream().synchronize();
  for (const auto& launch : report.launches) finding.kernels.insert(launch.kernel);
  if (!report.images.empty()) finding.kernels.insert("images");
  return finding;
}

}  // namespace pumice::cli
