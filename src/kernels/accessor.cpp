#include "kernels/accessor.h"

#include <algorithm>

namespace pumice::kernels {
namespace {

using Kind = Operand::Kind;

bool has_positions(const Operand& operand) {
  return operand.kind == Kind::Memory || operand.kind == Kind::Position;
}

// Whether every vector starts at a multiple of `bytes`.
bool is_aligned(const Body& body, const Operand& operand, const Axes& axes, int axis, int bytes) {
  const auto aligned = [&](std::int64_t step) {
    return step * size_of(operand.dtype) % bytes == 0;
  };
  if (operand.alignment < bytes || !aligned(operand.offset)) return false;
  for (int a = 0; a < std::ssize(axes); ++a) {
    const Modes modes = collapse(body.sizes, operand.strides, axes[a]);
    const auto first = modes.begin() + (a == axis ? 1 : 0);
    if (!std::ranges::all_of(first, modes.end(), aligned, &Mode::stride)) return false;
  }
  return std::ranges::all_of(operand.lookups, aligned, &Lookup::stride);
}

// Whether a vector starts at a multiple of `bytes` wherever the leader's is aligned.
bool is_aligned_with_leader(const Body& body, const Operand& operand, const Axes& axes,
                            const Accessor& accessor, int bytes) {
  const Operand& leader = body.operands[*accessor.leader];
  if (&operand == &leader) return true;
  if (leader.alignment < accessor.width * size_of(leader.dtype)) return false;
  if (collapse(body.sizes, operand.strides, axes[accessor.axis]).size() > 1) return false;
  Operand difference = operand;
  difference.offset -= leader.offset;
  for (std::int64_t dim = 0; dim < body.rank(); ++dim) {
    difference.strides[dim] -= leader.strides[dim];
  }
  return is_aligned(body, difference, axes, accessor.axis, bytes);
}

// Turns operands into words. Operands that split an axis alike share their divisors, which saves
// words and lets the shader compiler share the divisions.
class Binder {
 public:
  Binder(const Body& body, const Axes& axes, const std::vector<Accessor>& accessors, Words& words)
      : body_(body), axes_(axes), accessors_(accessors), words_(words) {}

  BoundOperand bind(const Operand& operand, int index, bool is_image) {
    BoundOperand bound{index, operand.kind, operand.dtype, is_image};
    if (operand.kind == Kind::Parameter) bound.source = words_.parameter(operand.id, operand.dtype);
    if (operand.kind == Kind::Number) bound.source = words_.number(operand.number, operand.dtype);
    if (operand.kind == Kind::Result) bound.source.low.value = operand.id;
    if (has_positions(operand)) bind_positions(operand, bound);
    for (const Accessor& accessor : accessors_) {
      bound.spreads.push_back(spread(body_, operand, axes_, accessor));
    }
    return bound;
  }

 private:
  struct Split {
    int axis;
    std::int64_t below;  // the product of the sizes inside this one
    std::int64_t size;
    WordPair divisor;
  };

  void bind_positions(const Operand& operand, BoundOperand& bound) {
    const Layout reached = reach(body_, operand);
    const std::int64_t base = operand.kind == Kind::Memory ? reached.begin() : 0;
    check_addressable(reached.end() - base);
    if (operand.kind == Kind::Memory) {
      const int size = size_of(operand.dtype);
      bound.source = words_.address(operand.id, base * size, bound.is_image ? size : 0);
    }
    if (operand.offset != base) bound.start = words_.size(operand.offset - base);
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      bound.steps.push_back(steps(collapse(body_.sizes, operand.strides, axes_[axis]), axis));
    }
    for (const Lookup& lookup : operand.lookups) {
      check_addressable(lookup.size);
      bound.lookups.push_back(
          {lookup.index, words_.size(lookup.size), stride(lookup.stride), lookup.wraps});
    }
  }

  SmallVector<BoundOperand::Step, 3> steps(const Modes& modes, int axis) {
    check_addressable(body_.extent(axes_[axis]), modes.size() > 1 ? INT32_MAX : UINT32_MAX);
    SmallVector<BoundOperand::Step, 3> steps;
    std::int64_t below = 1;
    for (const Mode& mode : modes) {
      const bool last = &mode == &modes.back();
      steps.push_back({last ? WordPair{} : divisor(axis, below, mode.size), stride(mode.stride)});
      below *= mode.size;
    }
    return steps;
  }

  WordPair divisor(int axis, std::int64_t below, std::int64_t size) {
    for (const Split& split : splits_) {
      if (split.axis == axis && split.below == below && split.size == size) return split.divisor;
    }
    return splits_.emplace_back(Split{axis, below, size, words_.divisor(size)}).divisor;
  }

  // Broadcast and contiguous dims come from the layout and not from the sizes, so baking them in
  // adds few variants.
  Word stride(std::int64_t value) {
    return value == 0 || value == 1 ? Word{static_cast<std::uint32_t>(value)} : words_.size(value);
  }

  const Body& body_;
  const Axes& axes_;
  const std::vector<Accessor>& accessors_;
  Words& words_;
  SmallVector<Split> splits_;
};

Hasher& operator<<(Hasher& hasher, const BoundOperand& operand) {
  hasher << operand.index << operand.kind << operand.dtype << operand.is_image << operand.source
         << operand.start;
  for (const auto& steps : operand.steps) {
    hasher << steps.size();
    for (const auto& step : steps) hasher << step.size << step.stride;
  }
  hasher << operand.lookups.size();
  for (const auto& lookup : operand.lookups) {
    hasher << lookup.index.hash() << lookup.size << lookup.stride << lookup.wraps;
  }
  for (const Spread spread : operand.spreads) hasher << spread;
  return hasher;
}

}  // namespace

Spread spread(const Body& body, const Operand& operand, const Axes& axes,
              const Accessor& accessor) {
  const int axis = accessor.axis;
  const int width = accessor.width;
  if (width == 1 || !has_positions(operand)) return Spread::Same;
  const Modes modes = collapse(body.sizes, operand.strides, axes[axis]);
  const std::int64_t run = modes.empty() ? 1 : modes[0].size;
  bool index_varies = false;  // within a vector
  bool index_varies_in_run = false;
  for (const Lookup& lookup : operand.lookups) {
    for_each_argument(lookup.index, [&](int i) {
      const Operand& index = body.operands[i];
      if (spread(body, index, axes, accessor) == Spread::Same) return;
      const Modes own = collapse(body.sizes, index.strides, axes[axis]);
      index_varies = true;
      index_varies_in_run |= !index.lookups.empty() || own[0].stride != 0 || own[0].size % run != 0;
    });
  }
  if (index_varies || (modes.size() > 1 && run % (accessor.run > 0 ? accessor.run : width) != 0)) {
    const bool jumps_once = modes.size() > 1 && run >= width && !index_varies_in_run;
    return jumps_once ? Spread::Broken : Spread::Scattered;
  }
  if (modes.empty() || modes[0].stride == 0) return Spread::Same;
  const int bytes = std::min(width * size_of(operand.dtype), kVectorBytes);
  if (operand.kind != Kind::Memory || modes[0].stride != 1 || bytes < 4) return Spread::Strided;
  const bool is_packed = accessor.leader
                             ? is_aligned_with_leader(body, operand, axes, accessor, bytes)
                             : accessor.run == 0 && is_aligned(body, operand, axes, axis, bytes);
  if (is_packed) return Spread::Packed;
  return size_of(operand.dtype) < 4 ? Spread::Shifted : Spread::Strided;
}

int natural_width(const Body& body, const Axes& axes, int axis) {
  int widest = 1;
  const auto consider = [&](const Operand& operand) {
    const Modes modes = collapse(body.sizes, operand.strides, axes[axis]);
    const bool streams = modes.empty() || modes[0].stride != 0;
    if (operand.kind == Kind::Memory && streams) widest = std::max(widest, size_of(operand.dtype));
  };
  for (const Operand& operand : body.operands) consider(operand);
  for (const Store& store : body.stores) consider(store.target);
  return kVectorBytes / widest;
}

Layout reach(const Body& body, const Operand& operand) {
  Layout layout = body.layout(operand);
  for (const Lookup& lookup : operand.lookups) {
    layout.sizes.push_back(lookup.size);
    layout.strides.push_back(lookup.stride);
  }
  return layout;
}

BoundBody::BoundBody(const Body& body, const Axes& axes, std::vector<Accessor> wanted, Words& words)
    : axis_count(static_cast<int>(axes.size())), accessors(std::move(wanted)), values(body.values) {
  Binder binder(body, axes, accessors, words);
  const std::vector<bool> used = body.used_operands();
  operands.reserve(used.size());
  for (int i = 0; i < std::ssize(used); ++i) {
    if (used[i]) operands.push_back(binder.bind(body.operands[i], i, body.operands[i].is_image));
  }
  for (const Store& store : body.stores) {
    targets.push_back(binder.bind(store.target, static_cast<int>(stored.size()), false));
    stored.push_back(store.value);
  }
}

Hasher& operator<<(Hasher& hasher, const BoundBody& body) {
  hasher << body.axis_count << body.operands.size() << body.values.size();
  for (const Accessor& accessor : body.accessors) {
    hasher << accessor.name << accessor.axis << accessor.width << accessor.leader.value_or(-1);
  }
  for (const BoundOperand& operand : body.operands) hasher << operand;
  for (const BoundOperand& target : body.targets) hasher << target;
  for (const Expr& value : body.values) hasher << value.hash();
  for (const Expr& value : body.stored) hasher << value.hash();
  return hasher;
}

}  // namespace pumice::kernels
