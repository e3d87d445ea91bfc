#include <gmock/gmock.h>

#include <deque>
#include <unordered_map>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Tensors = std::vector<Tensor>;
using NamedTensors = std::map<std::string, Tensor>;

Tensor number(float value) { return {std::vector{value}, {}}; }
float value_in(const Tensor& x) { return x.values<float>()[0]; }

template <class Sequence>
std::vector<float> values_in(const Sequence& tensors) {
  std::vector<float> values;
  for (const Tensor& x : tensors) values.push_back(value_in(x));
  return values;
}

TEST(Containers, ChangeInEachCallAfterOneTraceThatLeavesThemAlone) {
  NamedTensors weights{{"w", number(10)}};
  Tensors losses;
  int traces = 0;
  const auto step = jit([&](TracedMap& traced, Array x, TracedList& log) {
    ++traces;
    log.push_back(traced["w"] * x);
    traced.set("w", traced["w"] - x);
    EXPECT_TRUE(losses.empty() && value_in(weights["w"]) == 10);
    return traced["w"] + 100;
  });
  EXPECT_EQ(value_in(step(std::ref(weights), number(1), std::ref(losses))), 109);
  EXPECT_EQ(value_in(step(std::ref(weights), number(2), std::ref(losses))), 107);
  weights["unread"] = number(5);
  step(std::ref(weights), number(3), std::ref(losses));
  EXPECT_THAT(values_in(losses), ElementsAre(10, 18, 21));
  EXPECT_EQ(value_in(weights["w"]), 4);
  EXPECT_EQ(value_in(weights["unread"]), 5);
  EXPECT_EQ(traces, 1);
}

TEST(Containers, AreTracedAgainWhenWhatWasLookedAtDiffers) {
  int traces = 0;
  const auto slide = jit([&](TracedList& window, TracedMap& totals, Array x) {
    ++traces;
    if (window.size() == 2) window.erase(0);
    window.push_back(x);
    totals.set("sum", totals.contains("sum") ? totals["sum"] + x : x);
    totals.erase("once");
  });
  std::deque<Tensor> window;
  std::unordered_map<std::string, Tensor> totals{{"once", number(0)}};
  for (const float x : {1, 2, 3, 4, 5}) slide(std::ref(window), std::ref(totals), number(x));
  EXPECT_THAT(values_in(window), ElementsAre(4, 5));
  EXPECT_EQ(value_in(totals["sum"]), 15);
  EXPECT_EQ(totals.size(), 1);
  EXPECT_EQ(traces, 3);
}

TEST(Containers, ThatArePassedTwiceAreOne) {
  const auto move_last = jit([](TracedList& from, TracedList& to) {
    to.insert(0, from.back() * 10);
    from.pop_back();
  });
  Tensors a{number(1), number(2)}, b{number(3), number(4)}, both{number(5), number(6)};
  move_last(std::ref(a), std::ref(b));
  move_last(std::ref(both), std::ref(both));
  EXPECT_THAT(values_in(a), ElementsAre(1));
  EXPECT_THAT(values_in(b), ElementsAre(20, 3, 4));
  EXPECT_THAT(values_in(both), ElementsAre(60, 5));
}

struct Unwilling : NamedTensors {
  void insert_or_assign(const std::string&, const Tensor&) { throw std::bad_alloc(); }
};

TEST(Containers, AreAllUnchangedIfTheRunOrAStoreFails) {
  const auto record = jit([](TracedList& list, TracedMap& map, Array x, Array position) {
    list.set(0, x[position]);
    map.set("last", x[position]);
  });
  Tensors list{number(1)};
  NamedTensors map;
  const Tensor x({7.f, 8.f}, {2});
  EXPECT_THROW(record(std::ref(list), std::ref(map), x, 2), Error);
  EXPECT_TRUE(map.empty());
  Unwilling unwilling;
  EXPECT_ANY_THROW(record(std::ref(list), std::ref(unwilling), x, 1));
  EXPECT_THAT(values_in(list), ElementsAre(1));
  record(std::ref(list), std::ref(map), x, 1);
  EXPECT_THAT(values_in(list), ElementsAre(8));
}

TEST(Containers, CannotBeChangedInABranch) {
  Tensors list{number(3)};
  const auto clear_if = jit([](TracedList& items, Array x) {
    const auto clearing = [&] { return items.clear(), x; };
    return cond(x > 0, clearing, [&] { return x; });
  });
  EXPECT_THAT([&] { clear_if(std::ref(list), number(1)); },
              ThrowsMessage<Error>(HasSubstr("inside a branch")));
  EXPECT_THAT(values_in(list), ElementsAre(3));
}

TEST(Containers, DoNotOutliveTheTrace) {
  Tensors list{number(3)};
  std::optional<TracedList> leaked;
  jit([&](TracedList& items) { leaked = items; })(std::ref(list));
  EXPECT_THAT([&] { leaked->size(); }, ThrowsMessage<Error>(HasSubstr("used outside")));
}

}  // namespace
}  // namespace tenon
