// The operators that PyTorch's and torchao's quantization leave in a graph.
#include <limits>

#include "ops/affine.h"
#include "ops/call.h"
#include "ops/reductions.h"

namespace pumice::ops {
namespace {

using Int = std::int64_t;
using OptionalInt = std::optional<Int>;
using OptionalValue = std::optional<Value>;
using OptionalDType = std::optional<DType>;

IntegerRange range_in(DType dtype, OptionalInt least, OptionalInt most) {
  check(is_integer(dtype), Fault::Unsupported, "can only quantize to integers, got {}", dtype);
  const IntegerRange whole{Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int()};
  const IntegerRange range{least.value_or(whole.least), most.value_or(whole.most)};
  check(whole.least <= range.least && range.least <= range.most && range.most <= whole.most,
        Fault::Value, "{} to {} is no range of {}", range.least, range.most, dtype);
  return range;
}

Value quantize(const Value& x, const Affine& by, OptionalInt least, OptionalInt most, DType dtype) {
  return cast(to_levels(x, by, range_in(dtype, least, most)), dtype);
}

// Some operators add the zero point before they round, which moves the ties.
Value quantize_rounding_last(const Value& x, const Affine& by, Int least, Int most, DType dtype) {
  const Value shifted = cast(x, DType::Float32) * by.inverse + by.zero;
  return quantize(shifted, affine(x.graph(), 1, 0), least, most, dtype);
}

Value restore(const Value& levels, const Affine& by, OptionalDType dtype) {
  return cast(dequantize(levels, by), dtype.value_or(DType::Float32));
}

// The sizes of what has one number for each channel, or for each row.
Shape per_channel(const Value& x, Int axis) {
  Shape sizes(x.rank(), 1);
  check(x.rank() > 0, Fault::Index, "a 0-d tensor has no channels");
  sizes[wrap_dim(axis, x.rank())] = x.size(axis);
  return sizes;
}

Shape per_row(const Value& x) {
  check(x.rank() > 0, Fault::Index, "a 0-d tensor has no rows");
  Shape sizes = x.sizes();
  sizes.back() = 1;
  return sizes;
}

// A tensor with each dim cut into its blocks and the places in a block.
struct Blocks {
  Blocks(const Value& x, const Ints& block) {
    check(std::ssize(block) == x.rank(), "blocks of {} do not fit sizes {}", block, x.sizes());
    Shape sizes;
    for (Int dim = 0; dim < x.rank(); ++dim) {
      check(block[dim] > 0 && x.size(dim) % block[dim] == 0, "blocks of {} do not divide sizes {}",
            block, x.sizes());
      counts.push_back(x.size(dim) / block[dim]);
      per_block.insert(per_block.end(), {counts.back(), 1});
      sizes.insert(sizes.end(), {counts.back(), block[dim]});
      inner_dims.push_back(2 * dim + 1);
    }
    cut = reshape(x, sizes);
  }

  Value cut;
  Shape counts;
  Shape per_block;  // the sizes of what has one number for each block
  Dims inner_dims;
};

Blocks in_groups(const Value& x, Int group) {
  Ints block(per_row(x).size(), 1);
  block.back() = std::min(group, x.size(-1));
  return {x, block};
}

// The least and the greatest along some dims, which are kept, in float32 and with zero between.
struct Extremes {
  Extremes(const Value& x, const Dims& dims) {
    check_floating(x);
    const Value wide = cast(x, DType::Float32);
    low =
        map([](const Expr& a) { return minimum(a, 0); }, reduce(Reduction::Min, wide, dims, true));
    high =
        map([](const Expr& a) { return maximum(a, 0); }, reduce(Reduction::Max, wide, dims, true));
  }

  Value magnitude() const {
    return map([](const Expr& a, const Expr& b) { return maximum(-a, b); }, low, high);
  }

  Value low;
  Value high;
};

Value at_least(const Value& x, double least) {
  return map([](const Expr& a, const Expr& b) { return maximum(a, b); }, x,
             x.graph().number(least, x.dtype()));
}

// Each gives a scale and a zero point in float32.
Values asymmetric(const Extremes& extremes, const IntegerRange& range, double eps) {
  const auto steps = static_cast<double>(range.most) - static_cast<double>(range.least);
  const Value scale = at_least((extremes.high - extremes.low) / steps, eps);
  const Affine from_least = affine(scale.graph(), -1, range.least);
  return {scale, to_levels(extremes.low / scale, from_least, range)};
}

Values symmetric(const Extremes& extremes, const IntegerRange& range, double eps, Int zero) {
  const auto steps = static_cast<double>(range.most) - static_cast<double>(range.least);
  const Value scale = at_least(extremes.magnitude() / (steps / 2), eps);
  return {scale, copy(full(scale.graph(), scale.sizes(), zero, DType::Float32))};
}

Values finished(const Values& both, const Shape& sizes, DType scale_dtype = DType::Float64,
                DType zero_dtype = DType::Int64) {
  return {reshape(cast(both[0], scale_dtype), sizes), reshape(cast(both[1], zero_dtype), sizes)};
}

template <bool IsSymmetric>
Values choose_for_tensor(const Value& x, Int least, Int most, double eps, DType dtype) {
  const Extremes extremes(x, all_dims(x.rank()));
  const IntegerRange range{least, most};
  check(least < most, Fault::Value, "{} to {} is no range", least, most);
  if (!IsSymmetric) return finished(asymmetric(extremes, range, eps), {1});
  return finished(symmetric(extremes, range, eps, dtype == DType::UInt8 ? 128 : 0), {1});
}

Values choose_for_tokens(const Value& x, Unused /*dtype*/) {
  const Shape sizes = per_row(x);
  const Extremes extremes(x, {x.rank() - 1});
  return finished(asymmetric(extremes, kInt8Range, std::numeric_limits<float>::epsilon()), sizes);
}

Values choose_for_blocks(const Value& x, const std::string& mapping, const Ints& block, DType dtype,
                         OptionalInt least, OptionalInt most, std::optional<double> given_eps,
                         OptionalDType scale_dtype, OptionalDType zero_dtype, bool keepdim) {
  check(mapping == "SYMMETRIC" || mapping == "ASYMMETRIC", Fault::Unsupported,
        "the mapping {} is not supported", mapping);
  const Blocks blocks(x, block);
  const Extremes extremes(blocks.cut, blocks.inner_dims);
  const IntegerRange range = range_in(dtype, least, most);
  const double eps = given_eps.value_or(x.dtype() == DType::Float16 ? 0x1p-14 : 0x1p-126);
  Shape sizes;
  for (Int dim = 0; dim < x.rank(); ++dim) {
    const bool is_reduced = block[dim] > 1 && blocks.counts[dim] == 1;
    if (keepdim || !is_reduced) sizes.push_back(blocks.counts[dim]);
  }
  const DType scales = scale_dtype.value_or(x.dtype());
  if (mapping == "ASYMMETRIC") {
    return finished(asymmetric(extremes, range, eps), sizes, scales,
                    zero_dtype.value_or(DType::Int32));
  }
  return finished(symmetric(extremes, range, eps, (range.least + range.most + 1) / 2), sizes,
                  scales, zero_dtype.value_or(x.dtype()));
}

// The signed fields of each byte, as a new last dim. Of two, the first is the higher one.
Value unpack_fields(const Value& bytes, int bits) {
  check(bytes.dtype() == DType::UInt8, "packed weights must be uint8, got {}", bytes.dtype());
  const auto field = [&](const Expr& byte, const Expr& place) {
    const Expr shift = (bits == 4 ? 1 - place : place) * bits;
    return ((widen(byte) >> shift) & ((1 << bits) - 1)) - (1 << (bits - 1));
  };
  return map(field, unsqueeze(bytes, bytes.rank()),
             coordinate(bytes.graph(), {8 / bits}, 0, DType::Int32));
}

// The table's columns are in as many groups as `scales` has columns.
Value affine_embedding(const Value& table, int bits, const Value& scales,
                       const OptionalValue& zeros, const Value& indices) {
  const auto rows_of = [&](const Value& x) {
    check(x.rank() > 0 && x.size(0) == table.size(0),
          "scales or zero points of sizes {} do not fit a table of sizes {}", x.sizes(),
          table.sizes());
    return call("embedding", x.rank() == 1 ? unsqueeze(x, 1) : x, indices, -1, false, false);
  };
  const Value rows = rows_of(table);
  const Value steps = rows_of(scales);
  Shape sizes = rows.sizes();
  sizes.back() *= 8 / bits;
  const Int groups = steps.size(-1);
  check(groups > 0 && sizes.back() % groups == 0, "rows of {} do not divide into {} groups",
        sizes.back(), groups);
  Shape grouped = steps.sizes();
  grouped.push_back(1);
  const Affine by = affine(steps, zeros ? OptionalValue(rows_of(*zeros)) : std::nullopt, grouped);
  grouped.back() = sizes.back() / groups;
  const Value levels = reshape(bits < 8 ? unpack_fields(rows, bits) : rows, grouped);
  return reshape(dequantize(levels, by), sizes);
}

// `head` is a name and the parameters before the range.
std::string decomposed(std::string_view head, std::string_view rest = "") {
  return fmt::format(
      "quantized_decomposed::{}, int quant_min, int quant_max, ScalarType dtype{}) -> Tensor", head,
      rest);
}

constexpr std::string_view kOutDtype = ", *, ScalarType? out_dtype=None";

void define_per_tensor(Registry& ops) {
  ops.define(decomposed("quantize_per_tensor(Tensor input, float scale, int zero_point"),
             [](const Value& x, double scale, Int zero, Int least, Int most, DType dtype) {
               return quantize(x, affine(x.graph(), scale, zero), least, most, dtype);
             });
  ops.define(decomposed("quantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor zero_point"),
             [](const Value& x, const Value& scale, const Value& zero, Int least, Int most,
                DType dtype) { return quantize(x, affine(scale, zero, {}), least, most, dtype); });
  ops.define(
      decomposed("dequantize_per_tensor(Tensor input, float scale, int zero_point", kOutDtype),
      [](const Value& q, double scale, Int zero, Unused, Unused, Unused, OptionalDType dtype) {
        return restore(q, affine(q.graph(), scale, zero), dtype);
      });
  ops.define(
      decomposed("dequantize_per_tensor.tensor(Tensor input, Tensor scale, Tensor zero_point",
                 kOutDtype),
      [](const Value& q, const Value& scale, const Value& zero, Unused, Unused, Unused,
         OptionalDType dtype) { return restore(q, affine(scale, zero, {}), dtype); });
  constexpr std::string_view kChoice =
      ".tensor(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype) -> "
      "(Tensor, Tensor)";
  ops.define(fmt::format("quantized_decomposed::choose_qparams{}", kChoice),
             choose_for_tensor<false>);
  ops.define(fmt::format("quantized_decomposed::choose_qparams_symmetric{}", kChoice),
             choose_for_tensor<true>);
}

void define_per_channel(Registry& ops) {
  ops.define(
      decomposed("quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis"),
      [](const Value& x, const Value& scales, const Value& zeros, Int axis, Int least, Int most,
         DType dtype) {
        return quantize(x, affine(scales, zeros, per_channel(x, axis)), least, most, dtype);
      });
  ops.define(
      decomposed(
          "dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int axis",
          kOutDtype),
      [](const Value& q, const Value& scales, const OptionalValue& zeros, Int axis, Unused, Unused,
         Unused, OptionalDType dtype) {
        return restore(q, affine(scales, zeros, per_channel(q, axis)), dtype);
      });
  ops.define(
      decomposed("quantize_per_channel_group(Tensor input, Tensor scales, Tensor zero_points",
                 ", int group_size"),
      [](const Value& x, const Value& scales, const Value& zeros, Int least, Int most, DType dtype,
         Int group) {
        const Blocks blocks = in_groups(x, group);
        const Affine by = affine(scales, zeros, blocks.per_block);
        return reshape(quantize_rounding_last(blocks.cut, by, least, most, dtype), x.sizes());
      });
  ops.define(
      decomposed("dequantize_per_channel_group(Tensor input, Tensor scales, Tensor? zero_points",
                 ", int group_size, ScalarType output_dtype"),
      [](const Value& q, const Value& scales, const OptionalValue& zeros, Unused, Unused, Unused,
         Int group, DType dtype) {
        const Blocks blocks = in_groups(q, group);
        return reshape(restore(blocks.cut, affine(scales, zeros, blocks.per_block), dtype),
                       q.sizes());
      });
}

void define_per_token(Registry& ops) {
  ops.define(decomposed("quantize_per_token(Tensor input, Tensor scales, Tensor zero_points"),
             [](const Value& x, const Value& scales, const Value& zeros, Int least, Int most,
                DType dtype) {
               const Affine by = affine(scales, zeros, per_row(x));
               return quantize_rounding_last(x, by, least, most, dtype);
             });
  ops.define(decomposed("dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points",
                        ", ScalarType output_dtype"),
             [](const Value& q, const Value& scales, const Value& zeros, Unused, Unused, Unused,
                DType dtype) { return restore(q, affine(scales, zeros, per_row(q)), dtype); });
  ops.define(
      "quantized_decomposed::choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) "
      "-> (Tensor, Tensor)",
      choose_for_tokens);
}

void define_embedding(Registry& ops, std::string_view name, int bits) {
  const auto lowering = [bits](const Value& table, const Value& scales, const OptionalValue& zeros,
                               Unused, Unused, const Value& indices, OptionalDType dtype) {
    return cast(affine_embedding(table, bits, scales, zeros, indices),
                dtype.value_or(scales.dtype()));
  };
  const auto schema = [&](std::string_view overload, std::string_view rest) {
    return fmt::format(
        "quantized_decomposed::embedding_{}{}(Tensor weight, Tensor weight_scales, "
        "Tensor? weight_zero_points, int weight_quant_min, int weight_quant_max, "
        "Tensor indices{}) -> Tensor",
        name, overload, rest);
  };
  ops.define(schema(".dtype", ", *, ScalarType? dtype=None"), lowering);
  ops.define(schema("", ""),
             [lowering](const Value& table, const Value& scales, const OptionalValue& zeros, Unused,
                        Unused, const Value& indices) {
               return lowering(table, scales, zeros, {}, {}, indices, {});
             });
}

void define_torchao(Registry& ops) {
  const auto schema = [](std::string_view name, std::string_view dtype, std::string_view rest) {
    return fmt::format(
        "torchao::{}(Tensor input, SymInt[] block_size, Tensor scale, Tensor? zero_point, "
        "ScalarType {}, Scalar? quant_min=None, Scalar? quant_max=None{}) -> Tensor",
        name, dtype, rest);
  };
  ops.define(schema("quantize_affine", "output_dtype", ""),
             [](const Value& x, const Ints& block, const Value& scale, const OptionalValue& zero,
                DType dtype, OptionalInt least, OptionalInt most) {
               const Blocks blocks(x, block);
               const Affine by = affine(scale, zero, blocks.per_block);
               return reshape(quantize(blocks.cut, by, least, most, dtype), x.sizes());
             });
  ops.define(schema("dequantize_affine", "input_dtype", ", ScalarType? output_dtype=None"),
             [](const Value& q, const Ints& block, const Value& scale, const OptionalValue& zero,
                Unused, Unused, Unused, OptionalDType dtype) {
               const Blocks blocks(q, block);
               const Affine by = affine(scale, zero, blocks.per_block);
               return reshape(restore(blocks.cut, by, dtype), q.sizes());
             });
  ops.define(
      "torchao::choose_qparams_affine(Tensor? input, str mapping_type, SymInt[] block_size, "
      "ScalarType target_dtype, Scalar? quant_min=None, Scalar? quant_max=None, float? eps=None, "
      "ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, bool keepdim=False) -> "
      "(Tensor, Tensor)",
      choose_for_blocks);
}

const Family kAffine([](Registry& ops) {
  define_per_tensor(ops);
  define_per_channel(ops);
  define_per_token(ops);
  define_embedding(ops, "byte", 8);
  define_embedding(ops, "4bit", 4);
  define_embedding(ops, "2bit", 2);
  define_torchao(ops);
});

}  // namespace
}  // namespace pumice::ops
