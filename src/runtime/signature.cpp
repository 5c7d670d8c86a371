#include "runtime/signature.h"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/body.h"

namespace pumice::runtime {
namespace {

enum Tag : std::uint8_t { NoneTag, TensorTag, ParameterTag, ConstantTag, TextTag, ListTag };

// After its tag, a tensor has these words, and then its sizes and its strides.
enum TensorWord : std::uint8_t { Type = 1, Name, Steady, Alignment, Sharing, Rank, Sizes };

// A Sharing word is one of these, or the number of the tensor that starts at the same element.
constexpr std::int64_t kApart = -1;
constexpr std::int64_t kOverlaps = -2;

bool overlap(const gpu::Span& a, const gpu::Span& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

class Decoder {
 public:
  Decoder(const Signature::Words& words, graph::Graph& graph)
      : next_(words.data()), end_(next_ + words.size()), graph_(graph) {}

  bool done() const { return next_ == end_; }

  ops::Argument argument() {
    switch (word()) {
      case TensorTag:
        return {tensor()};
      case ParameterTag:
        return {parameter()};
      case ConstantTag:
        return {constant()};
      case TextTag: {
        const Ints letters = words(word());
        return {std::string(letters.begin(), letters.end())};
      }
      case ListTag: {
        std::vector<ops::Argument> list(word());
        for (ops::Argument& element : list) element = argument();
        return {std::move(list)};
      }
      default:
        return {};
    }
  }

 private:
  std::int64_t word() { return *next_++; }
  DType dtype() { return static_cast<DType>(word()); }

  Ints words(std::int64_t count) {
    next_ += count;
    return Ints(next_ - count, next_);
  }

  graph::Value tensor() {
    const DType type = dtype();
    const int name = static_cast<int>(word());
    const bool is_steady = word() != 0;
    const int alignment = static_cast<int>(word());
    const std::int64_t sharing = word();
    const std::int64_t rank = word();
    const Layout layout{words(rank), words(rank)};
    inputs_.push_back(
        graph_.input(type, layout, {name, alignment, sharing == kOverlaps, is_steady}));
    return sharing >= 0 ? inputs_[sharing].with(layout) : inputs_.back();
  }

  graph::Value parameter() {
    graph::Value value = graph_.parameter(parameter_count_++, dtype());
    value.is_number = word() != 0;
    return value;
  }

  Scalar constant() {
    const DType type = dtype();
    if (type == DType::Float64) return std::bit_cast<double>(word());
    if (is_complex(type)) {
      const auto [real, imaginary] = std::bit_cast<std::array<float, 2>>(word());
      return Scalar::complex(real, imaginary);
    }
    return type == DType::Bool ? Scalar(word() != 0) : Scalar(word());
  }

  const std::int64_t* next_;
  const std::int64_t* end_;
  graph::Graph& graph_;
  graph::Values inputs_;
  int parameter_count_ = 0;
};

}  // namespace

void Signature::tensor(DType dtype, IntSpan sizes, IntSpan strides, const gpu::Span& data,
                       Usage usage, std::optional<int> name) {
  const std::size_t start = words.size();
  words.resize(start + Sizes + 2 * sizes.size(), boost::container::default_init);
  std::int64_t* record = &words[start];
  record[0] = TensorTag;
  record[Type] = static_cast<std::int64_t>(dtype);
  record[Name] = name.value_or(static_cast<int>(tensors_.size()));
  record[Steady] = usage.is_steady ? 1 : 0;
  record[Alignment] = 1 << std::countr_zero(data.offset | kernels::kVectorBytes);
  record[Sharing] = kApart;
  record[Rank] = std::ssize(sizes);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    record[Sizes + dim] = sizes[dim];
    record[Sizes + sizes.size() + dim] = strides[dim];
  }
  tensors_.push_back({start, usage.is_written});
  buffers.push_back(data);
}

void Signature::parameter(const Scalar& value, DType dtype, bool is_number) {
  words.push_back(ParameterTag);
  words.push_back(static_cast<std::int64_t>(dtype));
  words.push_back(is_number ? 1 : 0);
  parameters.push_back(value);
}

void Signature::constant(const Scalar& value) {
  words.push_back(ConstantTag);
  words.push_back(static_cast<std::int64_t>(value.dtype()));
  words.push_back(static_cast<std::int64_t>(value.bits(value.dtype())));
}

void Signature::text(std::string_view value) {
  words.push_back(TextTag);
  words.push_back(std::ssize(value));
  words.insert(words.end(), value.begin(), value.end());
}

void Signature::none() { words.push_back(NoneTag); }

void Signature::list(std::size_t size) {
  words.push_back(ListTag);
  words.push_back(static_cast<std::int64_t>(size));
}

void Signature::finish() {
  const auto word = [&](std::size_t tensor, TensorWord which) -> std::int64_t& {
    return words[tensors_[tensor].word + which];
  };
  for (std::size_t written = 0; written < tensors_.size(); ++written) {
    if (!tensors_[written].is_written) continue;
    for (std::size_t other = 0; other < tensors_.size(); ++other) {
      if (other == written || !overlap(buffers[written], buffers[other])) continue;
      if (buffers[written].offset == buffers[other].offset &&
          word(written, Type) == word(other, Type)) {
        const auto [first, second] = std::minmax(written, other);
        if (word(second, Sharing) < 0) word(second, Sharing) = static_cast<std::int64_t>(first);
      } else if (word(other, Sharing) == kApart) {
        word(other, Sharing) = kOverlaps;
      }
    }
  }
  // Three tensors at one element all name the first.
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    std::int64_t& sharing = word(tensor, Sharing);
    if (sharing >= 0 && word(sharing, Sharing) >= 0) sharing = word(sharing, Sharing);
  }
}

std::vector<ops::Argument> Signature::arguments(graph::Graph& graph) const {
  std::vector<ops::Argument> result;
  for (Decoder decoder(words, graph); !decoder.done();) result.push_back(decoder.argument());
  return result;
}

}  // namespace pumice::runtime
