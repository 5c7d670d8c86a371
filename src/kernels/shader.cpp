#include "kernels/shader.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/salt.h"
#include "expr/glsl.h"

namespace pumice::kernels {
namespace {

// The least that Vulkan allows along an axis of the grid.
constexpr std::int64_t kGridLimit = 65535;

// A body's arithmetic, as gpu::Dispatch counts work. It outweighs the bytes where operands are
// broadcast against each other, or the expression is long.
std::uint64_t arithmetic_work(const Body& body, const BoundBody& bound) {
  constexpr std::int64_t kInstructions = 4;  // for each operation, on average
  const std::int64_t elements = numel(body.sizes);
  if (elements < 1024) return 0;  // counting would only slow planning
  std::int64_t operations = std::ssize(bound.operands);
  for (const Expr& value : bound.values) operations += count_operations(value);
  for (const Expr& value : bound.stored) operations += count_operations(value);
  return elements / 16 * operations * kInstructions;
}

}  // namespace

struct Shader::Variant {
  struct Macro {
    std::string_view name;
    std::string text;
  };
  struct Global {
    std::string_view name;
    WordPair words;
    bool is_pair;
  };

  std::string_view path;
  const gpu::Capabilities& capabilities;
  int threads;
  bool float64 = false;
  bool reads_images = false;
  std::size_t word_count = 0;
  bool words_in_buffer = false;
  Word workgroups{};
  std::optional<WordPair> index_fault{};
  std::vector<DType> results{};
  std::vector<Macro> macros{};
  std::vector<Global> globals{};
  std::vector<BoundBody> bodies{};

  std::string text() const {
    std::string text = "#version 460\n#extension GL_GOOGLE_include_directive : require\n";
    const auto out = std::back_inserter(text);
    const std::initializer_list<std::pair<std::string_view, std::int64_t>> settings = {
        {"HAS_INT64", capabilities.int64},
        {"HAS_FLOAT64", float64},
        {"HAS_FLOAT16", capabilities.float16},
        {"HAS_STORAGE8", capabilities.storage8},
        {"HAS_STORAGE16", capabilities.storage16},
        {"HAS_FLOAT_CONTROLS", capabilities.float_controls},
        {"HAS_SUBGROUPS", capabilities.subgroups},
        {"SUBGROUP_SIZE", capabilities.subgroup_size},
        {"THREADS", threads},
        {"WORD_COUNT", word_count},
        {"WORDS_IN_BUFFER", words_in_buffer},
    };
    for (const auto& [name, value] : settings) fmt::format_to(out, "#define {} {}\n", name, value);
    if (index_fault) fmt::format_to(out, "#define INDEX_FAULT {}\n", *index_fault);
    fmt::format_to(out, "#define WORKGROUPS {}\n#include \"kernels/prelude.glsl\"\n", workgroups);
    if (reads_images) text += "#include \"kernels/images.glsl\"\n";

    text += results.empty() ? "struct Results { bool none;" : "struct Results {";
    for (int i = 0; const DType dtype : results) {
      fmt::format_to(out, " {} r{};", glsl_type(dtype), i++);
    }
    text += " };\n";
    for (const BoundBody& body : bodies) text += accessor_glsl(body);
    for (const auto& [name, words, is_pair] : globals) {
      is_pair ? fmt::format_to(out, "uvec2 {} = {};\n", name, words)
              : fmt::format_to(out, "uint {} = {};\n", name, words.low);
    }
    for (const auto& [name, value] : macros) fmt::format_to(out, "#define {} {}\n", name, value);
    fmt::format_to(out, "#include \"{}\"\n", path);
    return text;
  }
};

Shader::Shader(Launches& launches, std::string_view path, int threads)
    : launches_(launches),
      launch_{.shader = path},
      words_(launch_, launches.bake_sizes),
      variant_(std::make_shared<Variant>(Variant{path, launches.capabilities, threads})) {
  key_ = salted_hasher() << path << threads;
  variant_->bodies.reserve(5);  // growing would copy them
}

void Shader::define(std::string_view name, std::int64_t value) {
  define(name, fmt::to_string(value));
}

void Shader::define(std::string_view name, std::string text) {
  key_ << name << std::string_view(text);
  variant_->macros.push_back({name, std::move(text)});
}

void Shader::define(std::string_view name, DType dtype) {
  note_float64(dtype == DType::Float64);
  define(name, std::string(glsl_type(dtype)));
}

void Shader::size(std::string_view name, std::int64_t value) {
  check_addressable(value);
  key_ << name << variant_->globals.emplace_back(name, WordPair{words_.size(value)}, false).words;
}

void Shader::divisor(std::string_view name, std::int64_t value) {
  check_addressable(value, INT32_MAX);
  key_ << name << variant_->globals.emplace_back(name, words_.divisor(value), true).words;
}

void Shader::buffer(std::string_view name, BufferId buffer, Access access) {
  key_ << name << variant_->globals.emplace_back(name, words_.address(buffer, 0), true).words;
  const Launch::Range range{buffer, 0, launches_.buffer_bytes[buffer]};
  access == Access::Read ? launch_.reads.push_back(range) : launch_.writes.push_back(range);
  launch_.work += range.size;
}

void Shader::accessors(const Body& body, const Axes& axes, std::vector<Accessor> accessors) {
  const BoundBody& bound = variant_->bodies.emplace_back(body, axes, std::move(accessors), words_);
  key_ << bound;
  const std::uint64_t earlier = launch_.work;
  for (const BoundOperand& operand : bound.operands) {
    declare_operand(body, body.operands[operand.index], Access::Read);
    variant_->reads_images |= operand.is_image;
  }
  for (const Store& store : body.stores) declare_operand(body, store.target, Access::Write);
  launch_.work = std::max(launch_.work, earlier + arithmetic_work(body, bound));
  note_float64(std::ranges::any_of(bound.values, uses_float64) ||
               std::ranges::any_of(bound.stored, uses_float64));
  if (body.results.size() > variant_->results.size()) variant_->results = body.results;
}

void Shader::declare_operand(const Body& body, const Operand& operand, Access access) {
  for (const Lookup& lookup : operand.lookups) note_float64(uses_float64(lookup.index));
  if (!operand.lookups.empty() && !variant_->index_fault) {
    key_ << variant_->index_fault.emplace(words_.address(kFaultBuffer, 0));
  }
  if (operand.kind != Operand::Kind::Memory) return;
  const Layout reached = reach(body, operand);
  const std::uint64_t element = size_of(operand.dtype);
  const std::int64_t span = reached.end() - reached.begin();
  const Launch::Range range{operand.id, reached.begin() * element, span * element};
  access == Access::Read ? launch_.reads.push_back(range) : launch_.writes.push_back(range);
  launch_.work += std::min(span, numel(body.sizes)) * element;
}

void Shader::note_float64(bool used) {
  check(!used || launches_.capabilities.float64, Fault::Unsupported, "this GPU has no float64");
  variant_->float64 |= used;
}

void Shader::launch(std::int64_t workgroups, std::int64_t operations) {
  check_addressable(workgroups, INT32_MAX);
  const std::int64_t rows = ceil_div(workgroups, kGridLimit);
  launch_.grid = {static_cast<std::uint32_t>(ceil_div(workgroups, rows)),
                  static_cast<std::uint32_t>(rows), 1};
  launch_.work += operations / 16;

  variant_->workgroups = words_.size(workgroups);
  variant_->word_count = std::max<std::size_t>(launch_.words.size(), 1);
  const auto moves = [&](const Launch::Address& address) {
    return std::cmp_less(address.buffer, launches_.is_per_call.size()) &&
           address.buffer != kFaultBuffer && launches_.is_per_call[address.buffer];
  };
  // A recording's table is its only parameter buffer.
  const bool overflows = std::cmp_greater(launch_.words.size(), launches_.capabilities.push_words);
  launch_.is_per_call = launches_.is_replayed && (overflows || !launch_.parameters.empty() ||
                                                  std::ranges::any_of(launch_.addresses, moves));
  variant_->words_in_buffer = launch_.is_per_call || overflows;
  launch_.wave = static_cast<int>(launches_.list.size());
  for (const DType result : variant_->results) {
    note_float64(result == DType::Float64);
    key_ << result;
  }
  launch_.key =
      (key_ << variant_->workgroups << variant_->word_count << variant_->words_in_buffer).digest();
  launch_.source = [variant = std::move(variant_)] {
    return gpu::ShaderSource{std::string(variant->path), variant->text()};
  };
  launches_.list.push_back(std::move(launch_));
}

}  // namespace pumice::kernels
