// Programs built by hand, for what is awkward to see from Python.
#include "runtime/executable.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/stats.h"

namespace pumice::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

gpu::Device& device() { return gpu::Device::get(0); }

class Floats {
 public:
  explicit Floats(const std::vector<float>& values)
      : count_(std::ssize(values)), buffer_(device().allocate(4 * count_)) {
    set(values);
  }

  void set(const std::vector<float>& values) const {
    device().stream().upload(span(), values.data());
  }
  std::vector<float> get() const {
    std::vector<float> values(count_);
    device().stream().download(values.data(), span());
    return values;
  }
  Input input() const { return Tensor{DType::Float32, {count_}, {1}, span()}; }

 private:
  gpu::Span span() const { return {buffer_.get(), 0, static_cast<std::uint64_t>(4 * count_)}; }

  std::int64_t count_;
  gpu::BufferPtr buffer_;
};

std::vector<float> first_output(const Outcome& outcome) {
  const auto& view = std::get<Outcome::View>(outcome.outputs[0]);
  std::vector<float> values(view.layout.numel());
  device().stream().download(values.data(),
                             {outcome.buffers[view.index].get(), 0, 4 * values.size()});
  return values;
}

struct Writer {
  Term input(bool is_weight = false) {
    program.inputs.push_back({"x", is_weight});
    return {Ref{next++}};
  }
  Term call(std::string op, std::vector<Term> arguments) {
    program.instructions.push_back({std::move(op), std::move(arguments), {}, {Ref{next}}});
    return {Ref{next++}};
  }
  const Program& returning(const Term& term) {
    program.outputs = {{term}};
    return program;
  }

  Program program;
  int next = 0;
};

Term number(Scalar value) { return {value}; }

TEST(Executable, ALaterCallLeavesAnOutputAlone) {
  Writer w;
  const Term x = w.input();
  Executable doubled(device(), w.returning(w.call("add.Tensor", {x, x})));
  const Floats a({1, 2});
  const Floats b({5, 7});
  const Outcome first = doubled.run(std::array{a.input()});
  const Outcome second = doubled.run(std::array{b.input()});
  EXPECT_THAT(first_output(first), ElementsAre(2, 4));
  EXPECT_THAT(first_output(second), ElementsAre(10, 14));
}

TEST(Executable, FoldsAWeightUntilItChanges) {
  Writer w;
  const Term x = w.input();
  const Term weight = w.input(true);
  const Term total = w.call("sum", {w.call("mul.Tensor", {weight, weight})});
  Executable scaled(device(), w.returning(w.call("mul.Tensor", {x, total})));
  const Floats values({1, 2, 3});
  const Floats weights({1, 2});
  const std::array inputs{values.input(), weights.input()};
  EXPECT_THAT(first_output(scaled.run(inputs)), ElementsAre(5, 10, 15));

  const std::uint64_t before = stats().dispatches;
  scaled.run(inputs);
  EXPECT_EQ(stats().dispatches - before, 1);

  for (const float changed : {3.F, 4.F, 5.F, 6.F, 7.F, 8.F}) {
    weights.set({0, changed});
    EXPECT_EQ(first_output(scaled.run(inputs))[0], changed * changed);
  }
}

TEST(Executable, UpdatesPartOfAnInputInPlace) {
  Writer w;
  const Term cache = w.input();
  const Term part = w.call("slice.Tensor", {cache, number(0), number(1), number(3)});
  w.call("add_.Tensor", {part, number(10)});
  Executable update(device(), w.returning(w.call("sum", {cache})));
  const Floats values({1, 2, 3, 4});
  EXPECT_THAT(first_output(update.run(std::array{values.input()})), ElementsAre(30));
  EXPECT_THAT(values.get(), ElementsAre(1, 12, 13, 4));
  EXPECT_EQ(update.report(std::array{values.input()}, false).launches.size(), 2);
}

TEST(Executable, SplitsWhereASizeDependsOnData) {
  Writer w;
  const Term x = w.input();
  const Term twice = w.call("mul.Tensor", {x, number(2)});
  const Term count = w.call("item", {w.call("sum", {w.call("gt.Scalar", {x, number(0)})})});
  Executable head(device(), w.returning(w.call("slice.Tensor", {twice, number(0), {}, count})));
  const Floats values({1, -2, 3, -4});
  EXPECT_THAT(first_output(head.run(std::array{values.input()})), ElementsAre(2, -4));
  values.set({1, 2, 3, -4});
  EXPECT_THAT(first_output(head.run(std::array{values.input()})), ElementsAre(2, 4, 6));
}

TEST(Executable, AnIndexMayComeFromAReductionOrAScan) {
  Writer w;
  const Term x = w.input();
  const Term positive = w.call("gt.Scalar", {x, number(0)});
  const Term by_scan = w.call("take", {x, w.call("cumsum", {positive, number(0)})});
  const Term by_reduction = w.call("take", {x, w.call("argmax", {x})});
  Executable both(device(), w.returning(w.call("add.Tensor", {by_scan, by_reduction})));
  const Floats values({-1, 20, -3, 4});
  EXPECT_THAT(first_output(both.run(std::array{values.input()})), ElementsAre(19, 40, 40, 17));
}

TEST(Executable, TimesEachLaunch) {
  Writer w;
  const Term x = w.input();
  Executable chain(device(), w.returning(w.call("cumsum", {w.call("exp", {x}), number(0)})));
  const Floats values({1, 2, 3});
  const Report report = chain.report(std::array{values.input()}, true);
  ASSERT_EQ(report.launches.size(), 1);
  EXPECT_THAT(report.launches[0].ops, ElementsAre("exp", "cumsum"));
  EXPECT_GT(report.launches[0].duration_us, 0);
}

TEST(Executable, NamesEveryLackingOpAtOnce) {
  Writer w;
  const Program& program = w.returning(w.call("spin", {w.call("fold.twice", {w.input()})}));
  EXPECT_THAT([&] { Executable(device(), program); },
              testing::ThrowsMessage<Error>(HasSubstr("fold.twice, spin")));
}

}  // namespace
}  // namespace pumice::runtime
