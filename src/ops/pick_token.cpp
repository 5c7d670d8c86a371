// Picks a language model's next token, by the rules of Transformers' `generate`.
#include <cmath>
#include <limits>

#include "graph/random.h"
#include "graph/require.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Cuts {
  std::int64_t top_k;
  double top_p;
  double min_p;
};

Value as_number(std::string_view name, const Value& given) {
  check((given.dtype() == DType::Int32 || given.dtype() == DType::Int64) && given.numel() == 1,
        "{} must be one int32 or int64, got {} of sizes {}", name, given.dtype(), given.sizes());
  return reshape(given, {});
}

// Lowers the score of each token that the first `length` columns of `history` hold.
Value penalized(const Value& scores, const Value& history, const Value& length, double penalty) {
  Graph& graph = scores.graph();
  const std::int64_t vocabulary = scores.size(1);
  // The other columns mark a spare place.
  const auto place = [](const Expr& token, const Expr& column, const Expr& end, const Expr& spare) {
    return where(column < end, token, spare);
  };
  const Value places =
      map(place, cast(history, DType::Int32), coordinate(graph, history.sizes(), 1, DType::Int32),
          cast(length, DType::Int32), graph.number(vocabulary, DType::Int32));
  const Value none = contiguous(full(graph, {scores.size(0), vocabulary + 1}, 0, DType::Int32));
  const Value seen =
      update(none, {history.sizes(), {none.strides()[0], 0}}, graph.number(1, DType::Int32),
             {places}, {{{vocabulary + 1, 1}}, false});
  const auto lowered = [](const Expr& score, const Expr& is_seen, const Expr& by) {
    return where(is_seen != 0, where(score < 0, score * by, score / by), score);
  };
  return map(lowered, scores, narrow(seen, 1, 0, vocabulary),
             graph.number(penalty, DType::Float32));
}

// The least of the fewest scores, in falling order, that hold `top_p` of the probability.
Value least_of_nucleus(const Value& sorted, double top_p) {
  const auto weight = [](const Expr& score, const Expr& best) { return exp(score - best); };
  const Value weights = map(weight, sorted, narrow(sorted, 1, 0, 1));
  const Value sums = scan(Scan::Sum, weights, 1);
  const Value wanted = narrow(sums, 1, sums.size(1) - 1, 1) * top_p;
  const auto if_enough = [](const Expr& score, const Expr& sum, const Expr& least) {
    return where(sum >= least, score, -kInfinity);
  };
  return reduce(Reduction::Max, map(if_enough, sorted, sums, wanted), {1}, true);
}

// Each cut is a least score, so tokens that tie stay or go together.
Value cut(Value scores, const Cuts& cuts) {
  const auto keep_from = [&](const Value& least) {
    scores = map([](const Expr& x, const Expr& y) { return where(x < y, -kInfinity, x); }, scores,
                 least);
  };
  const std::int64_t count = cuts.top_k > 0 ? std::min(cuts.top_k, scores.size(1)) : scores.size(1);
  Value best = reduce(Reduction::Max, scores, {1}, true);
  if (count < scores.size(1) || cuts.top_p < 1) {
    const Value sorted = sort(scores, {.dim = 1, .count = count, .descending = true}).values;
    best = narrow(sorted, 1, 0, 1);
    keep_from(cuts.top_p < 1 ? least_of_nucleus(sorted, cuts.top_p)
                             : narrow(sorted, 1, count - 1, 1));
  }
  if (cuts.min_p > 0) keep_from(best + scores.graph().number(std::log(cuts.min_p), DType::Float32));
  return scores;
}

// The greatest of scores with Gumbel noise is a draw from their softmax.
Value with_noise(const Value& scores, const Value& seed, const Value& step) {
  const RandomKey key{cast(seed, DType::Int64), cast(step, DType::Int64)};
  return map([](const Expr& score, const Expr& wait) { return score - log(wait); }, scores,
             exponential(key, scores.sizes()));
}

Value pick_token(const Value& logits, const Value& history, const Value& length, const Value& seed,
                 const Value& step, double penalty, double temperature, std::int64_t top_k,
                 double top_p, double min_p) {
  check(is_floating(logits.dtype()) && logits.rank() == 2 && logits.size(1) > 0,
        "logits must be floating, with a row for each sequence, got {} of sizes {}", logits.dtype(),
        logits.sizes());
  check(history.dtype() == DType::Int64 && history.rank() == 2 && history.size(0) == logits.size(0),
        "the history must be int64, with {} rows, got {} of sizes {}", logits.size(0),
        history.dtype(), history.sizes());
  check(penalty > 0, "repetition_penalty must be positive, got {}", penalty);
  check(temperature >= 0 && top_k >= 0, "temperature and top_k cannot be negative, got {} and {}",
        temperature, top_k);
  check(0 <= top_p && top_p <= 1 && 0 <= min_p && min_p <= 1,
        "top_p and min_p must be from 0 to 1, got {} and {}", top_p, min_p);

  Value scores = cast(logits, DType::Float32);
  if (penalty != 1) scores = penalized(scores, history, as_number("length", length), penalty);
  if (temperature == 0) return reduce(Reduction::ArgMax, scores, {1}, true);

  scores = scores / temperature;
  const Value is_usable = map([](const Expr& best) { return best < kInfinity; },
                              reduce(Reduction::Max, scores, {1}, true));
  scores = with_noise(cut(scores, {top_k, top_p, min_p}), as_number("seed", seed),
                      as_number("step", step));
  return require(reduce(Reduction::ArgMax, scores, {1}, true), is_usable,
                 "pick_token: cannot sample from logits that hold a NaN or an infinity");
}

const Family kPickToken([](Registry& ops) {
  // Gives a column of tokens. The first `length` columns of `history` are the tokens so far. Each
  // seed and step make another draw. A temperature of 0 picks the likeliest token.
  ops.define(
      "pumice::pick_token(Tensor logits, Tensor history, Tensor length, Tensor seed, Tensor step, "
      "float repetition_penalty=1., float temperature=0., int top_k=0, float top_p=1., "
      "float min_p=0.) -> Tensor",
      pick_token);
});

}  // namespace
}  // namespace pumice::ops
