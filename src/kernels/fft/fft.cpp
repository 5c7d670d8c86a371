#include "kernels/fft/fft.h"

#include <algorithm>
#include <bit>

#include "kernels/shader.h"

namespace pumice::kernels {
namespace {

// More would not fit a thread's registers.
constexpr int kMostParts = 4;

// The calls that transform a line: factors of 2 go three at a time.
std::string stages(std::int64_t length) {
  Ints radices;
  for (const std::int64_t factor : prime_factors(length)) {
    if (factor == 2 && !radices.empty() && radices.back() < 8) {
      radices.back() *= 2;
    } else {
      radices.push_back(factor);
    }
  }
  std::string text;
  for (std::int64_t span = 1; const std::int64_t radix : radices) {
    text += fmt::format("{}_stage({}, {}); ", radix <= 8 ? "small" : "large", radix, span);
    span *= radix;
  }
  return text;
}

// Whether neighbours in an array belong to different lines.
bool lies_across(const Body& body, const Operand& array, std::int64_t dim) {
  std::int64_t least = INT64_MAX;
  std::int64_t innermost = dim;
  for (std::int64_t part = 0; part < body.rank(); ++part) {
    const std::int64_t stride = std::abs(array.strides[part]);
    if (body.sizes[part] == 1 || stride == 0 || stride >= least) continue;
    least = stride;
    innermost = body.origins[part];
  }
  return innermost != dim && least == 1;
}

Axes lines_and_elements(const Body& body, std::int64_t dim) {
  const Dims along = body.dims_of({dim});
  Dims lines = other_dims(along, body.rank());
  std::ranges::sort(lines, {},
                    [&](std::int64_t part) { return std::pair(body.origins[part], part); });
  return {lines, along};
}

}  // namespace

Ints prime_factors(std::int64_t n) {
  Ints factors;
  for (std::int64_t factor = 2; factor * factor <= n; ++factor) {
    for (; n % factor == 0; n /= factor) factors.push_back(factor);
  }
  if (n > 1) factors.push_back(n);
  return factors;
}

int fft_parts(std::int64_t length) {
  for (int parts = 1; parts <= kMostParts; ++parts) {
    if (length % parts == 0 && length / parts <= kLongestFft) return parts;
  }
  return 0;
}

void plan_fft(Launches& launches, std::int64_t dim, const Body& input, const Body& output) {
  const Axes source = lines_and_elements(input, dim);
  const Axes target = lines_and_elements(output, dim);
  const std::int64_t lines = input.extent(source[0]);
  const int parts = fft_parts(input.extent(source[1]));
  const std::int64_t length = input.extent(source[1]) / parts;
  const auto reads_across = [&](const Operand& operand) {
    return operand.kind == Operand::Kind::Memory && operand.lookups.empty() &&
           lies_across(input, operand, dim);
  };

  Shader shader(launches, "kernels/fft/fft.glsl", std::min(launches.capabilities.max_threads, 256));
  shader.accessors(input, source, {{"source"}});
  shader.accessors(output, target, {{"target"}});
  shader.define("CAPACITY", kLongestFft);
  // The stages depend on the length anyway.
  shader.define("LENGTH", length);
  shader.define("PARTS", parts);
  shader.define("KEPT", output.extent(target[1]));
  shader.define("REAL_PAIRS", output.extent(target[1]) > parts * length);
  shader.define("STAGES", stages(length));
  shader.define("READS_ACROSS", std::ranges::any_of(input.operands, reads_across) ? 1 : 0);
  shader.define("WRITES_ACROSS", lies_across(output, output.stores[0].target, dim) ? 1 : 0);
  shader.size("line_count", lines);
  shader.launch(ceil_div(lines, kLongestFft / length),
                8 * lines * parts * length * (std::bit_width<std::uint64_t>(length) + parts));
}

}  // namespace pumice::kernels
