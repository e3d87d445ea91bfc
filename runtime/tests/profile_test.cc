// What regions report and ask through ABI 1.1, on backends that do and that do not.
#include <algorithm>

#include "compiler/ir/operation.h"
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

ON_EACH_BACKEND(Profiles);

Values accumulate_square(Builder& b) {
  const Value x = input(b, "x", {Dim::symbol("n")}), total = state(b, "total", {2});
  ref_set(total, ref_get(total) + x * x);
  return {ref_get(total)};
}

TEST_P(Profiles, CoverEveryNodeThatComputesAndChangeNothing) {
  Session running = session(accumulate_square);
  run(running, {floats({1, 2})});
  const RunProfile profile = running.profile(Inputs{floats({5, 5})});
  std::vector<std::string_view> operations;
  int64_t calls = 0;
  for (const StepProfile& step : profile.steps) {
    calls += step.calls;
    for (const Node* node : step.nodes) operations.push_back(node->op->name());
  }
  EXPECT_EQ(std::ranges::count(operations, "mul"), 1);
  EXPECT_EQ(std::ranges::count(operations, "add"), 1);
  EXPECT_EQ(calls, profile.calls.size());
  EXPECT_EQ(run(running, {floats({1, 1})}), (Floats{2, 5}));
}

TEST(Stopping, WhatThePollThrowsInsideARegionComesOutAsItself) {
  struct Stop {};
  Session running(compile(build([](Builder& b) {
                            const Value x = input(b, "x", {256, 256});
                            return Values{matmul(x, x)};
                          }),
                          "reference"));
  const Inputs inputs{floats(Floats(size_t{256} * 256, 1), {256, 256})};
  // The host itself polls twice in this run.
  int polls = 0;
  running.set_poll([&] {
    if (++polls == 5) throw Stop();
  });
  EXPECT_THROW(run(running, inputs), Stop);
  EXPECT_EQ(polls, 5);
  EXPECT_EQ(run(running, inputs)[0], 256);
}

}  // namespace
}  // namespace tenon::runtime::tests
