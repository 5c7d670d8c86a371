// Recurrent layers. Eager mode calls the fused cells on any accelerator, and files hold whole
// layers.
//
// A forward cell leaves what its backward needs in a workspace, whose layout is its own affair.
#include "graph/bounds.h"
#include "ops/linear.h"
#include "ops/rearrange.h"
#include "ops/reductions.h"
#include "ops/views.h"

namespace pumice::ops {
namespace {

using OptionalValue = std::optional<Value>;

Value squashed(const Value& x) {
  return map([](const Expr& a) { return tanh(a); }, x);
}

Expr through_sigmoid(const Expr& grad, const Expr& output) { return grad * output * (1 - output); }
Expr through_tanh(const Expr& grad, const Expr& output) { return grad * (1 - output * output); }

// [batch, count * hidden] as [batch, count, hidden], widened and with its bias.
Value gates_of(const Value& flat, std::int64_t count, const Value& state,
               const OptionalValue& bias) {
  check_floating(flat);
  check(state.rank() == 2 && flat.sizes() == Shape{state.size(0), count * state.size(1)},
        "sizes {} do not hold {} gates for a state of sizes {}", flat.sizes(), count,
        state.sizes());
  const Value sum = bias ? widen(flat) + widen(expand(*bias, flat.sizes())) : widen(flat);
  return reshape(sum, {state.size(0), count, state.size(1)});
}

// One of the gates, with its dim kept.
Value gate(const Value& gates, std::int64_t which) { return narrow(gates, 1, which, 1); }
Value as_gate(const Value& state) { return unsqueeze(widen(state), 1); }
Value as_state(const Value& x, DType dtype) { return contiguous(cast(select(x, 1, 0), dtype)); }

// Side by side, in one launch, where cat would take one for each.
Value joined(Values gates, DType dtype) {
  const std::int64_t count = std::ssize(gates);
  const Shape sizes{gates[0].size(0), count * gates[0].size(2)};
  gates.push_back(coordinate(gates[0].graph(), {count, 1}, 0, DType::Int32));
  const Value all = map_all(gates, [&](std::span<const Expr> x) {
    Expr chosen = x[0];
    for (int i = 1; i < count; ++i) chosen = where(x.back() == i, x[i], chosen);
    return cast(chosen, dtype);
  });
  return reshape(contiguous(all), sizes);
}

Value bias_gradient(const Value& grad, bool has_bias) {
  return has_bias ? cast(reduce(Reduction::Sum, widen(grad), {0}, false), grad.dtype()) : Value{};
}

Values lstm_cell(const Value& from_input, const Value& from_hidden, const Value& cx,
                 const OptionalValue& input_bias, const OptionalValue& hidden_bias) {
  const Value sums =
      gates_of(from_input, 4, cx, input_bias) + gates_of(from_hidden, 4, cx, hidden_bias);
  const auto activated = [](const Expr& x, const Expr& which) {
    return where(which == 2, tanh(x), sigmoid(x));
  };
  const Value gates = map(activated, sums, coordinate(cx.graph(), {4, 1}, 0, DType::Int32));
  const Value cy = gate(gates, 1) * as_gate(cx) + gate(gates, 0) * gate(gates, 2);
  const DType dtype = from_input.dtype();
  return {as_state(gate(gates, 3) * squashed(cy), dtype), as_state(cy, dtype),
          reshape(cast(gates, dtype), from_input.sizes())};
}

Values lstm_cell_backward(const OptionalValue& grad_hy, const OptionalValue& grad_cy,
                          const Value& cx, const Value& cy, const Value& workspace, bool has_bias) {
  const Value zeros = full(cx.graph(), cx.sizes(), 0, cx.dtype());
  const Value gates = gates_of(workspace, 4, cx, {});
  const Value grad_h = as_gate(grad_hy.value_or(zeros));
  const Value output = squashed(as_gate(cy));
  const Value grad_c =
      map(through_tanh, grad_h * gate(gates, 3), output) + as_gate(grad_cy.value_or(zeros));
  const Value grad_gates = joined({map(through_sigmoid, grad_c * gate(gates, 2), gate(gates, 0)),
                                   map(through_sigmoid, grad_c * as_gate(cx), gate(gates, 1)),
                                   map(through_tanh, grad_c * gate(gates, 0), gate(gates, 2)),
                                   map(through_sigmoid, grad_h * output, gate(gates, 3))},
                                  workspace.dtype());
  return {grad_gates, as_state(grad_c * gate(gates, 1), cx.dtype()),
          bias_gradient(grad_gates, has_bias)};
}

Values gru_cell(const Value& from_input, const Value& from_hidden, const Value& hx,
                const OptionalValue& input_bias, const OptionalValue& hidden_bias) {
  const Value input = gates_of(from_input, 3, hx, input_bias);
  const Value hidden = gates_of(from_hidden, 3, hx, hidden_bias);
  const Value reset = map(sigmoid, gate(input, 0) + gate(hidden, 0));
  const Value keep = map(sigmoid, gate(input, 1) + gate(hidden, 1));
  const Value fresh = squashed(gate(input, 2) + reset * gate(hidden, 2));
  const DType dtype = from_input.dtype();
  return {as_state(fresh + keep * (as_gate(hx) - fresh), dtype),
          joined({reset, keep, fresh, as_gate(hx), gate(hidden, 2)}, dtype)};
}

Values gru_cell_backward(const Value& grad_hy, const Value& workspace, bool has_bias) {
  const Value saved = gates_of(workspace, 5, grad_hy, {});
  const Value reset = gate(saved, 0);
  const Value keep = gate(saved, 1);
  const Value fresh = gate(saved, 2);
  const Value grad = as_gate(grad_hy);
  const Value grad_fresh = map(through_tanh, grad - grad * keep, fresh);
  const Value grad_keep = map(through_sigmoid, grad * (gate(saved, 3) - fresh), keep);
  const Value grad_reset = map(through_sigmoid, grad_fresh * gate(saved, 4), reset);
  const DType dtype = workspace.dtype();
  const Value grad_input = joined({grad_reset, grad_keep, grad_fresh}, dtype);
  const Value grad_hidden = joined({grad_reset, grad_keep, grad_fresh * reset}, dtype);
  return {grad_input, grad_hidden, as_state(grad * keep, dtype),
          bias_gradient(grad_input, has_bias), bias_gradient(grad_hidden, has_bias)};
}

enum class Cell : std::uint8_t { Lstm, Gru, Tanh, Relu };

// The next state, which starts with the output. Both terms have their biases.
Values step(Cell cell, const Value& from_input, const Value& from_hidden, const Values& state) {
  if (cell == Cell::Gru) return {gru_cell(from_input, from_hidden, state[0], {}, {})[0]};
  if (cell == Cell::Lstm) {
    const Values next = lstm_cell(from_input, from_hidden, state[1], {}, {});
    return {next[0], next[1]};
  }
  const auto activated = [&](const Expr& a, const Expr& b) {
    const Expr sum = widen(a) + widen(b);
    return cast(cell == Cell::Tanh ? tanh(sum) : maximum(sum, 0), a.dtype());
  };
  return {map(activated, from_input, from_hidden)};
}

// Runs one layer in one direction over [time, batch, features], and leaves its last state. Its
// weights are two matrices, perhaps two biases, and perhaps a projection.
Value sweep(Cell cell, const Value& input, Values& state, std::span<const Value> weights,
            bool is_reversed) {
  const auto bias = [&](int i) { return weights.size() >= 4 ? weights[i] : OptionalValue(); };
  const Value from_inputs = linear(input, weights[0], bias(2));
  const std::int64_t steps = input.size(0);
  check_pieces(steps);
  Values outputs(steps);
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t time = is_reversed ? steps - 1 - i : i;
    state = step(cell, select(from_inputs, 0, time), linear(state[0], weights[1], bias(3)), state);
    if (weights.size() % 2 == 1) state[0] = linear(state[0], weights.back(), {});
    outputs[time] = unsqueeze(state[0], 0);
  }
  return cat(outputs, 0);
}

// Gives the outputs, and then each part of the last states.
template <Cell kCell>
Values layers(const Value& input, const Values& initial, const Values& weights, bool has_biases,
              std::int64_t count, double dropout, bool train, bool is_bidirectional,
              bool batch_first) {
  check(!train || dropout == 0, Fault::Unsupported,
        "it has no dropout: put the model in eval mode");
  const std::int64_t directions = is_bidirectional ? 2 : 1;
  const std::int64_t each = count > 0 ? std::ssize(weights) / directions / count : 0;
  check(input.rank() == 3 && initial.size() == (kCell == Cell::Lstm ? 2 : 1) &&
            each / 2 == (has_biases ? 2 : 1),
        "{} states and {} weights do not make {} layers for sizes {}", initial.size(),
        weights.size(), count, input.sizes());
  Value x = batch_first ? transpose(input, 0, 1) : input;
  std::vector<Values> last(initial.size());
  for (std::int64_t layer = 0; layer < count; ++layer) {
    Values outputs;
    for (std::int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      Values state;
      for (const Value& part : initial) state.push_back(select_checked(part, 0, i));
      outputs.push_back(sweep(kCell, x, state, {&weights[i * each], static_cast<std::size_t>(each)},
                              !outputs.empty()));
      for (std::size_t j = 0; j < state.size(); ++j) last[j].push_back(unsqueeze(state[j], 0));
    }
    x = is_bidirectional ? cat(outputs, 2) : outputs[0];
  }
  Values results{batch_first ? transpose(x, 0, 1) : x};
  for (const Values& parts : last) results.push_back(cat(parts, 0));
  return results;
}

template <Cell kCell>
Values single_state_layers(const Value& input, const Value& hx, const Values& weights,
                           bool has_biases, std::int64_t count, double dropout, bool train,
                           bool is_bidirectional, bool batch_first) {
  return layers<kCell>(input, {hx}, weights, has_biases, count, dropout, train, is_bidirectional,
                       batch_first);
}

const Family kFusedCells([](Registry& ops) {
  ops.define(
      "_thnn_fused_lstm_cell(Tensor input_gates, Tensor hidden_gates, Tensor cx, "
      "Tensor? input_bias=None, Tensor? hidden_bias=None) -> (Tensor, Tensor, Tensor)",
      lstm_cell);
  ops.define(
      "_thnn_fused_lstm_cell_backward_impl(Tensor? grad_hy, Tensor? grad_cy, Tensor cx, Tensor cy, "
      "Tensor workspace, bool has_bias) -> (Tensor, Tensor, Tensor)",
      lstm_cell_backward);
  ops.define(
      "_thnn_fused_gru_cell(Tensor input_gates, Tensor hidden_gates, Tensor hx, "
      "Tensor? input_bias=None, Tensor? hidden_bias=None) -> (Tensor, Tensor)",
      gru_cell);
  ops.define(
      "_thnn_fused_gru_cell_backward(Tensor grad_hy, Tensor workspace, bool has_bias) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor)",
      gru_cell_backward);
});

const Family kRecurrentLayers([](Registry& ops) {
  constexpr std::string_view kRest =
      "Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
      "bool bidirectional, bool batch_first) -> (Tensor, Tensor";
  const auto schema = [&](std::string_view name) {
    return fmt::format("{}.input(Tensor input, Tensor hx, {})", name, kRest);
  };
  ops.define(fmt::format("lstm.input(Tensor input, Tensor[] hx, {}, Tensor)", kRest),
             layers<Cell::Lstm>);
  ops.define(schema("gru"), single_state_layers<Cell::Gru>);
  ops.define(schema("rnn_tanh"), single_state_layers<Cell::Tanh>);
  ops.define(schema("rnn_relu"), single_state_layers<Cell::Relu>);

  constexpr std::string_view kWeights =
      "Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None";
  ops.define(fmt::format("lstm_cell(Tensor input, Tensor[] hx, {}) -> (Tensor, Tensor)", kWeights),
             [](const Value& input, const Values& state, const Value& w_ih, const Value& w_hh,
                const OptionalValue& b_ih, const OptionalValue& b_hh) {
               check(state.size() == 2, "needs two states, got {}", state.size());
               return step(Cell::Lstm, linear(input, w_ih, b_ih), linear(state[0], w_hh, b_hh),
                           state);
             });
  ops.define(fmt::format("gru_cell(Tensor input, Tensor hx, {}) -> Tensor", kWeights),
             [](const Value& input, const Value& hx, const Value& w_ih, const Value& w_hh,
                const OptionalValue& b_ih, const OptionalValue& b_hh) {
               return step(Cell::Gru, linear(input, w_ih, b_ih), linear(hx, w_hh, b_hh), {hx});
             });
});

}  // namespace
}  // namespace pumice::ops
