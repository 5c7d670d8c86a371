// Copies, conversions and fills.
#include "ops/memory_format.h"
#include "ops/views.h"

namespace pumice::ops {
namespace {

using Format = std::optional<MemoryFormat>;

Value copy_into(const Value& self, const Value& source, Unused /*non_blocking*/) {
  return expand(cast(source, self.dtype()), self.sizes());
}

Value fill(const Value& self, const Value& value) {
  check(value.rank() == 0, "the value must have no dims, got sizes {}", value.sizes());
  self.graph().check_fits(value, self.dtype());
  return copy_into(self, value, {});
}

Value clone(const Value& self, Format format) {
  return copy_as(self, format.value_or(MemoryFormat::Preserve));
}

// The value itself, if it already has the dtype and the format and no copy is asked for.
Value convert(const Value& self, std::optional<DType> dtype, bool must_copy, Format format) {
  const Value converted = cast(self, dtype.value_or(self.dtype()));
  if (format.value_or(MemoryFormat::Preserve) != MemoryFormat::Preserve) {
    const Dims order = order_of(*format, self.rank());
    return must_copy ? copy(converted, order) : arranged(converted, order);
  }
  return must_copy && converted.node == self.node ? copy(self) : converted;
}

// A copy of `self` in which a view of it holds `source`.
template <class View>
Value scatter_into(const Value& self, const Value& source, const View& view) {
  const Value base =
      self.layout.is_dense() && self.numel() == self.node->layout.numel() ? self : copy(self);
  const Layout region = view(base).layout;
  check(source.sizes() == region.sizes, "the source has sizes {}, and its place has {}",
        source.sizes(), region.sizes);
  return update(base, region, cast(source, self.dtype()));
}

void define_conversions(Registry& ops) {
  ops.define("clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor", clone).is_eager =
      false;
  ops.define("lift_fresh_copy(Tensor self) -> Tensor", [](const Value& self) { return copy(self); })
      .is_eager = false;
  ops.define(
      "contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)",
      [](const Value& self, Format format) { return convert(self, {}, false, format); });
  ops.define(
      "_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
      [](const Value& self, std::optional<DType> dtype, Unused, Unused, Unused, Unused,
         Format format) { return convert(self, dtype, true, format); });
  const auto to = [](std::string_view head) {
    return fmt::format(
        "to.{}, bool non_blocking=False, bool copy=False, MemoryFormat? memory_format=None) -> "
        "Tensor(a)",
        head);
  };
  ops.define(to("dtype(Tensor(a) self, ScalarType dtype"),
             [](const Value& self, DType dtype, Unused, bool copies, Format format) {
               return convert(self, dtype, copies, format);
             });
  ops.define(to("device(Tensor(a) self, Device device, ScalarType dtype"),
             [](const Value& self, Unused, DType dtype, Unused, bool copies, Format format) {
               return convert(self, dtype, copies, format);
             });
  ops.define(to("other(Tensor(a) self, Tensor other"),
             [](const Value& self, const Value& other, Unused, bool copies, Format format) {
               return convert(self, other.dtype(), copies, format);
             });
  ops.define(to("dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, "
                "Device? device=None, bool? pin_memory=None"),
             [](const Value& self, std::optional<DType> dtype, Unused, Unused, Unused, Unused,
                bool copies, Format format) { return convert(self, dtype, copies, format); });
  ops.define("type_as(Tensor self, Tensor other) -> Tensor",
             [](const Value& self, const Value& other) { return cast(self, other.dtype()); })
      .returns_view = true;
}

const Family kCopies([](Registry& ops) {
  define_conversions(ops);
  ops.define("copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor", copy_into)
      .is_eager = false;
  ops.define("fill.Scalar(Tensor self, Scalar value) -> Tensor", fill);
  ops.define("fill.Tensor(Tensor self, Tensor value) -> Tensor", fill);
  ops.define("zero(Tensor self) -> Tensor",
             [](const Value& self) { return full(self.graph(), self.sizes(), 0, self.dtype()); });
  ops.define(
         "slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, "
         "SymInt step=1) -> Tensor",
         [](const Value& self, const Value& source, std::int64_t dim,
            std::optional<std::int64_t> start, std::optional<std::int64_t> end, std::int64_t step) {
           return scatter_into(self, source,
                               [&](const Value& x) { return slice(x, dim, start, end, step); });
         })
      .is_eager = false;
  ops.define("select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
             [](const Value& self, const Value& source, std::int64_t dim, std::int64_t index) {
               return scatter_into(self, source,
                                   [&](const Value& x) { return select_checked(x, dim, index); });
             })
      .is_eager = false;
  ops.define(
         "diagonal_scatter(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> "
         "Tensor",
         [](const Value& self, const Value& source, std::int64_t offset, std::int64_t dim1,
            std::int64_t dim2) {
           return scatter_into(self, source,
                               [&](const Value& x) { return diagonal(x, offset, dim1, dim2); });
         })
      .is_eager = false;
});

}  // namespace
}  // namespace pumice::ops
