// Writes the GLSL of a bound body's accessors, on top of memory.glsl and images.glsl.
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "expr/glsl.h"
#include "kernels/accessor.h"

namespace pumice::kernels {
namespace {

using Kind = Operand::Kind;

class AccessorWriter {
 public:
  AccessorWriter(const BoundBody& body, std::size_t which, std::string& text)
      : body_(body), which_(which), accessor_(body.accessors[which]), text_(text) {}

  void write() {
    line("#define @_WIDTH {}", width());
    write_data();
    for (const BoundOperand& operand : body_.operands) write_position(operand, "at");
    for (const BoundOperand& target : body_.targets) write_position(target, "to");
    if (accessor_.leader) write_head(operand(*accessor_.leader));
    write_fetch();
    for (int i = 0; i < std::ssize(body_.values); ++i) write_value(i);
    if (!body_.stored.empty()) write_store();
  }

 private:
  // In a format, @ stands for the accessor's name.
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    for (const char c : fmt::format(format, std::forward<Args>(args)...)) {
      c == '@' ? text_ += accessor_.name : text_ += c;
    }
    text_ += '\n';
  }

  int width() const { return accessor_.width; }
  Spread spread(const BoundOperand& operand) const { return operand.spreads[which_]; }
  static int bits(DType dtype) { return 8 * size_of(dtype); }
  int chunks(DType dtype) const { return ceil_div(width() * size_of(dtype), kVectorBytes); }
  int words(DType dtype) const { return width() * size_of(dtype) / 4; }
  int chunk_bits(DType dtype) const { return std::min(width() * bits(dtype), 8 * kVectorBytes); }
  std::string each_lane() const {
    return fmt::format("[[unroll]] for (int lane = 0; lane < {}; ++lane)", width());
  }

  static bool is_fetched(const BoundOperand& operand) {
    return operand.kind == Kind::Memory || operand.kind == Kind::Position;
  }

  const BoundOperand& operand(int index) const {
    return *std::ranges::find(body_.operands, index, &BoundOperand::index);
  }

  // The operand that an expression copies, if that is all it does. Its bits then need no decoding.
  const BoundOperand* copied(const Expr& expr) const {
    const int index = expr.argument_index();
    return index >= 0 && is_fetched(operand(index)) ? &operand(index) : nullptr;
  }

  bool needs_results(const Expr& expr) const {
    bool needs = false;
    for_each_argument(expr, [&](int index) { needs |= operand(index).kind == Kind::Result; });
    return needs;
  }

  // "c0, c1", with a prefix on each and a suffix on the vector's axis.
  std::string coordinates(std::string_view prefix = "", std::string_view suffix = "") const {
    std::vector<std::string> names;
    names.reserve(body_.axis_count);
    for (int axis = 0; axis < body_.axis_count; ++axis) {
      names.push_back(fmt::format("{}c{}{}", prefix, axis, axis == accessor_.axis ? suffix : ""));
    }
    return fmt::to_string(fmt::join(names, ", "));
  }

  bool is_in_words(const BoundOperand& operand) const {
    return spread(operand) == Spread::Packed || spread(operand) == Spread::Shifted;
  }

  // One word of such a vector, given x_Data d.
  std::string word_bits(const BoundOperand& operand, std::string_view word) const {
    if (spread(operand) == Spread::Packed) {
      return fmt::format("d.o{0}[{1} / 4][{1} % 4]", operand.index, word);
    }
    return fmt::format("funnel(d.o{0}[{1}], d.o{0}[{1} + 1], d.shift{0})", operand.index, word);
  }

  // The bits of one element, given x_Data d.
  std::string element_bits(const BoundOperand& operand, std::string_view lane) const {
    if (!is_fetched(operand)) return fmt::to_string(operand.source);
    if (spread(operand) == Spread::Same) return fmt::format("d.o{}", operand.index);
    if (!is_in_words(operand)) return fmt::format("d.o{}[{}]", operand.index, lane);
    if (spread(operand) == Spread::Shifted) {
      const int per_word = 4 / size_of(operand.dtype);
      return fmt::format("field{}(uvec4({}), {} % {})", bits(operand.dtype),
                         word_bits(operand, fmt::format("{} / {}", lane, per_word)), lane,
                         per_word);
    }
    return fmt::format("field{0}(d.o{1}[{2} / {3}], {2} % {3})", bits(operand.dtype), operand.index,
                       lane, kVectorBytes / size_of(operand.dtype));
  }

  void write_function(const std::string& name, const Expr& expr) {
    const auto argument = [&](int index) {
      const BoundOperand& source = operand(index);
      if (source.kind == Kind::Result) return fmt::format("r.r{}", source.source.low.value);
      if (source.dtype == DType::Float16 && is_in_words(source)) {
        return fmt::format("decode_pair_float16({})[lane % 2]", word_bits(source, "lane / 2"));
      }
      return fmt::format("decode_{}({})", source.dtype, element_bits(source, "lane"));
    };
    const std::string_view type = glsl_type(expr.dtype());
    line("{} @_{}(@_Data d, int lane, Results r) {{\n{}\n}}", type, name,
         glsl_statements(expr, argument));
    if (needs_results(expr)) return;
    line("{0} @_{1}(@_Data d, int lane) {{ Results r; return @_{1}(d, lane, r); }}", type, name);
  }

  void write_data() {
    line("struct @_Data {{");
    for (const BoundOperand& operand : body_.operands) {
      if (!is_fetched(operand)) continue;
      if (spread(operand) == Spread::Same) {
        line("  uvec2 o{};", operand.index);
      } else if (spread(operand) == Spread::Packed) {
        line("  uvec4 o{}[{}];", operand.index, chunks(operand.dtype));
      } else if (spread(operand) == Spread::Shifted) {
        line("  uint o{0}[{1}], shift{0};", operand.index, words(operand.dtype) + 1);
      } else {
        line("  uvec2 o{}[{}];", operand.index, width());
      }
    }
    if (std::ranges::none_of(body_.operands, is_fetched)) line("  bool none;");
    line("}};");
  }

  // The function that gives the position of an operand's element.
  void write_position(const BoundOperand& operand, std::string_view role) {
    if (!is_fetched(operand)) return;
    const std::string name = fmt::format("{}{}", role, operand.index);
    for (int i = 0; i < std::ssize(operand.lookups); ++i) {
      write_function(fmt::format("{}_index{}", name, i),
                     cast(operand.lookups[i].index, DType::Int64));
    }
    line("uint @_{}({}{}) {{", name, coordinates("uint "),
         operand.lookups.empty() ? "" : ", @_Data d, int lane");
    line("  uint at = {};", operand.start);
    for (int axis = 0; axis < body_.axis_count; ++axis) {
      for (const BoundOperand::Step& step : operand.steps[axis]) {
        if (&step == &operand.steps[axis].back()) {
          line("  at += c{} * {};", axis, step.stride);
        } else {
          line("  at += peel(c{}, {}) * {};", axis, step.size, step.stride);
        }
      }
    }
    for (int i = 0; const BoundOperand::BoundLookup& lookup : operand.lookups) {
      line("  at += checked_index(encode_int64(@_{}_index{}(d, lane)), {}, {}) * {};", name, i++,
           lookup.size, lookup.wraps, lookup.stride);
    }
    line("  return at;\n}}");
  }

  // The position of one element of a vector, worked out in full.
  std::string position(const BoundOperand& operand, std::string_view role,
                       std::string_view lane = "0") const {
    return fmt::format("@_{}{}({}{})", role, operand.index,
                       coordinates("", fmt::format(" + {}", lane)),
                       operand.lookups.empty() ? "" : fmt::format(", d, {}", lane));
  }

  // The position of element `lane`, with as few divisions and lookups as its spread allows.
  std::string lane_position(const BoundOperand& operand, std::string_view role) const {
    if (spread(operand) == Spread::Scattered) return position(operand, role, "lane");
    std::string first = position(operand, role);
    if (spread(operand) == Spread::Same) return first;
    const auto& [run, stride] = operand.steps[accessor_.axis][0];
    if (spread(operand) != Spread::Broken) return fmt::format("{} + lane * {}", first, stride);
    return fmt::format("broken_run({}, {}, {}, left_in_run(c{}, {}), lane, {})", first,
                       position(operand, role, fmt::to_string(width() - 1)), stride, accessor_.axis,
                       run, width());
  }

  static std::string address(const BoundOperand& operand, const std::string& position) {
    // The type of an address decides which loads take it.
    const std::string base = operand.is_image
                                 ? fmt::format("Image{}({})", bits(operand.dtype), operand.source)
                                 : fmt::to_string(operand.source);
    return fmt::format("element({}, {}, {})", base, position, size_of(operand.dtype));
  }

  static std::string load(const BoundOperand& operand, const std::string& position) {
    if (operand.kind == Kind::Position) return fmt::format("uvec2({}, 0)", position);
    return fmt::format("load{}({})", bits(operand.dtype), address(operand, position));
  }

  static std::string chunk_address(const BoundOperand& operand, int chunk) {
    return address(operand, fmt::format("at + {}", chunk * kVectorBytes / size_of(operand.dtype)));
  }

  void write_head(const BoundOperand& leader) {
    line("uint @_head({}) {{ return -(low_word({}) / {}) % {}; }}", coordinates("uint "),
         address(leader, position(leader, "at")), size_of(leader.dtype), width());
  }

  // The last word is the one that holds the last element, so no load leaves the tensor's words.
  void write_shifted_loads(const BoundOperand& operand) {
    const int count = words(operand.dtype);
    const std::string first = address(operand, "at");
    line("  at = {};\n  d.shift{} = shift_in_word({});", position(operand, "at"), operand.index,
         first);
    for (int word = 0; word < count; ++word) {
      line("  d.o{0}[{1}] = load_word_around({2}, {1});", operand.index, word, first);
    }
    line("  d.o{}[{}] = load_word_around(element({}, {}, {}), 0);", operand.index, count, first,
         width() - 1, size_of(operand.dtype));
  }

  void write_fetch() {
    line("@_Data @_fetch({}) {{\n  @_Data d;\n  uint at;", coordinates("uint "));
    for (const BoundOperand& operand : body_.operands) {
      if (!is_fetched(operand)) continue;
      if (spread(operand) == Spread::Same) {
        line("  d.o{} = {};", operand.index, load(operand, position(operand, "at")));
      } else if (spread(operand) == Spread::Packed) {
        line("  at = {};", position(operand, "at"));
        for (int chunk = 0; chunk < chunks(operand.dtype); ++chunk) {
          line("  d.o{}[{}] = load_chunk{}({});", operand.index, chunk, chunk_bits(operand.dtype),
               chunk_address(operand, chunk));
        }
      } else if (spread(operand) == Spread::Shifted) {
        write_shifted_loads(operand);
      } else {
        line("  {} d.o{}[lane] = {};", each_lane(), operand.index,
             load(operand, lane_position(operand, "at")));
      }
    }
    line("  return d;\n}}");
  }

  // The bits of one element of function `name`, which computes `expr`.
  std::string encoded(const std::string& name, const Expr& expr, std::string_view lane) const {
    if (const BoundOperand* source = copied(expr)) return element_bits(*source, lane);
    return fmt::format("encode_{0}(@_{1}(d, {2}, r[{2}]))", expr.dtype(), name, lane);
  }

  // Word `word` of a vector's bits.
  std::string packed_word(const std::string& name, const Expr& expr, int word) const {
    const DType dtype = expr.dtype();
    const int first = word * 4 / size_of(dtype);
    if (first >= width()) return "0";
    const BoundOperand* source = copied(expr);
    if (source != nullptr && is_in_words(*source)) return word_bits(*source, fmt::to_string(word));
    if (source == nullptr && is_floating(dtype) && size_of(dtype) == 2 && width() > 1) {
      return fmt::format("encode_pair_{0}(@_{1}(d, {2}, r[{2}]), @_{1}(d, {3}, r[{3}]))", dtype,
                         name, first, first + 1);
    }
    std::string text = fmt::format("{}[{}]", encoded(name, expr, fmt::to_string(first)),
                                   size_of(dtype) == 8 ? word % 2 : 0);
    for (int i = 1; i * size_of(dtype) < 4 && first + i < width(); ++i) {
      text += fmt::format(" | {}.x << {}", encoded(name, expr, fmt::to_string(first + i)),
                          i * bits(dtype));
    }
    return text;
  }

  std::string packed_chunk(const std::string& name, const Expr& expr, int chunk) const {
    const auto word = [&](int i) { return packed_word(name, expr, chunk * 4 + i); };
    return fmt::format("uvec4({}, {}, {}, {})", word(0), word(1), word(2), word(3));
  }

  void write_value(int index) {
    const Expr& value = body_.values[index];
    const std::string name = fmt::format("value{}", index);
    write_function(name, value);
    if (index > 0 || needs_results(value)) return;
    line("{} @_read({}) {{ return @_value0(@_fetch({}), 0); }}", glsl_type(value.dtype()),
         coordinates("uint "), coordinates());
    const int count = chunks(value.dtype());
    line("uvec4[{0}] @_pack0(@_Data d) {{\n  Results r[{1}];\n  uvec4 bits[{0}];", count, width());
    for (int chunk = 0; chunk < count; ++chunk) {
      line("  bits[{}] = {};", chunk, packed_chunk(name, value, chunk));
    }
    line("  return bits;\n}}");
  }

  void write_one_store(const BoundOperand& target) {
    const Expr& value = body_.stored[target.index];
    const std::string name = fmt::format("stored{}", target.index);
    // A store by indices is left out if one is bad, and may race with others to its element.
    const bool scatters = !target.lookups.empty();
    const std::string_view reset = scatters ? "indices_are_good = true; " : "";
    const std::string_view guard = scatters ? "if (indices_are_good) " : "";
    if (spread(target) != Spread::Packed) {
      line("  {} {{ {}at = {}; {}{}{}({}, {}); }}", each_lane(), reset, lane_position(target, "to"),
           guard, scatters ? "scatter" : "store", bits(target.dtype), address(target, "at"),
           encoded(name, value, "lane"));
      return;
    }
    line("  {}at = {};", reset, position(target, "to"));
    for (int chunk = 0; chunk < chunks(target.dtype); ++chunk) {
      line("  {}store_chunk{}({}, {});", guard, chunk_bits(target.dtype),
           chunk_address(target, chunk), packed_chunk(name, value, chunk));
    }
  }

  void write_store() {
    for (int i = 0; const Expr& value : body_.stored) {
      write_function(fmt::format("stored{}", i++), before_encoding(value));
    }
    const std::string declared = coordinates("uint ");
    line("void @_store({}, @_Data d, Results r[{}]) {{\n  uint at;", declared, width());
    for (const BoundOperand& target : body_.targets) write_one_store(target);
    line("}}");
    line("void @_write({0}, Results r[{2}]) {{ @_store({1}, @_fetch({1}), r); }}", declared,
         coordinates(), width());
    if (std::ranges::any_of(body_.stored, [&](const Expr& e) { return needs_results(e); })) return;
    line("void @_store({}, @_Data d) {{ Results r[{}]; @_store({}, d, r); }}", declared, width(),
         coordinates());
    line("void @_write({0}) {{ @_store({1}, @_fetch({1})); }}", declared, coordinates());
  }

  const BoundBody& body_;
  std::size_t which_;
  const Accessor& accessor_;
  std::string& text_;
};

}  // namespace

std::string accessor_glsl(const BoundBody& body) {
  std::string text;
  for (std::size_t i = 0; i < body.accessors.size(); ++i) AccessorWriter(body, i, text).write();
  return text;
}

}  // namespace pumice::kernels
