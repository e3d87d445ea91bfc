// Refs, checkpoints and what they cost.
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

ON_EACH_BACKEND(State);

const Dim batch = Dim::symbol("batch"), fresh = Dim::symbol("fresh");

Floats state_of(Session& session, size_t i = 0) { return floats_of(session.state().at(i)); }

// Appends its input to a cache of two rows, and sums each row.
Values decoder(Builder& b) {
  const Value x = input(b, "x", {batch, fresh}), cache = state(b, "cache", {batch, Dim::unknown()});
  ref_append(cache, x, 1);
  return {reduce_sum(ref_get(cache), {1})};
}

// Writes one row of a table of 1,000, and gives the row that it replaced.
Values table(Builder& b) {
  const Value rows = state(b, "rows", {1000, 2}), at = input(b, "at", {}, abstract::int64);
  return {ref_swap(rows, input(b, "row", {2}), {at})};
}

TEST_P(State, ACacheGrowsInPlaceAndTakesItsOtherSizesFromTheFirstRun) {
  Session chat = session(decoder);
  EXPECT_FALSE(chat.state()[0]);
  EXPECT_EQ(run(chat, {floats({1, 2, 10, 20}, {2, 2})}), (Floats{3, 30}));
  EXPECT_EQ(run(chat, {floats({3, 30}, {2, 1})}), (Floats{6, 60}));
  EXPECT_EQ(state_of(chat), (Floats{1, 2, 3, 10, 20, 30}));
  EXPECT_FAILS(run(chat, {floats({5}, {1, 1})}), "batch is 1 in \"x\"; reset the session");
  chat.reset();
  EXPECT_EQ(run(chat, {floats({5}, {1, 1})}), (Floats{5}));
}

TEST_P(State, AnAppendLogsNoElementsHoweverLongTheCacheIs) {
  Session chat = session(decoder);
  run(chat, {floats(Floats(1000, 1), {1, 1000})});
  const effects::Mark mark = chat.checkpoint();
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_EQ(run(chat, {floats({5}, {1, 1})}), (Floats{1005}));
    EXPECT_EQ(chat.memory().log, 0);
    chat.rollback(mark);
  }
  EXPECT_EQ(state_of(chat), Floats(1000, 1));
}

TEST_P(State, AWriteLogsOnlyWhatItOverwritesAndReleasingFreesThat) {
  Session rows = session(table);
  run(rows, {integer(7), floats({1, 2})});
  const effects::Mark mark = rows.checkpoint();
  EXPECT_EQ(run(rows, {integer(7), floats({3, 4})}), (Floats{1, 2}));
  EXPECT_EQ(rows.memory().log, 8);
  rows.rollback(mark);
  EXPECT_EQ(run(rows, {integer(-993), floats({5, 6})}), (Floats{1, 2}));
  rows.release(mark);
  EXPECT_EQ(rows.memory().log, 0);
}

TEST_P(State, ALongLoopLogsAtMostTwiceTheState) {
  Session counter = session([](Builder& b) -> Values {
    const Value counts = state(b, "counts", {100});
    scan(b, 2000, {}, {rem(iota(b, 2000), size(b, 100))}, false, [&](const Values& v) {
      ref_add(counts, scalar(b, 1, abstract::float32), {v[0]});
      return Values{};
    });
    return {ref_get(counts)};
  });
  EXPECT_EQ(run(counter, {}), Floats(100, 20));
  const effects::Mark mark = counter.checkpoint();
  EXPECT_EQ(run(counter, {}), Floats(100, 40));
  EXPECT_LE(counter.memory().log, 800);
  counter.rollback(mark);
  EXPECT_EQ(state_of(counter), Floats(100, 20));
}

TEST_P(State, RollingBackMakesLaterCheckpointsStale) {
  Session chat = session(decoder), other = session(decoder);
  const effects::Mark start = chat.checkpoint();
  run(chat, {floats({1}, {1, 1})});
  const effects::Mark later = chat.checkpoint();
  chat.reset();
  chat.rollback(later);
  EXPECT_EQ(state_of(chat), (Floats{1}));
  chat.rollback(start);
  EXPECT_FALSE(chat.state()[0]);
  EXPECT_FAILS(chat.rollback(later), "stale checkpoint");
  EXPECT_FAILS(other.rollback(start), "foreign checkpoint");
}

TEST_P(State, AForkGoesItsOwnWay) {
  Session chat = session(decoder);
  run(chat, {floats({1}, {1, 1})});
  Session twin = chat.fork();
  EXPECT_EQ(run(twin, {floats({2}, {1, 1})}), (Floats{3}));
  EXPECT_EQ(run(chat, {floats({7}, {1, 1})}), (Floats{8}));
  EXPECT_EQ(state_of(twin), (Floats{1, 2}));
}

TEST_P(State, AFailedRunChangesNothing) {
  Session both = session([](Builder& b) -> Values {
    const Value log = state(b, "log", {Dim::unknown()}), total = state(b, "total", {2}),
                x = input(b, "x", {2});
    ref_append(log, x, 0);
    ref_add(total, x);
    ref_set(log, x * 2, {Range{0, 2}});
    ref_set(total, ref_get(total) * 10);
    return {ref_get(log, {input(b, "at", {}, abstract::int64)})};
  });
  EXPECT_EQ(run(both, {floats({1, 2}), integer(1)}), (Floats{4}));
  EXPECT_FAILS(run(both, {floats({3, 4}), integer(9)}), "9");
  EXPECT_EQ(state_of(both, 0), (Floats{2, 4}));
  EXPECT_EQ(state_of(both, 1), (Floats{10, 20}));
}

TEST_P(State, ARunPastTheMemoryBudgetFailsAndLeavesTheSessionUsable) {
  Session chat = session(decoder);
  chat.set_memory_budget(1 << 20);
  run(chat, {floats({1}, {1, 1})});
  EXPECT_FAILS(run(chat, {floats(Floats(300'000), {1, 300'000})}),
               "exceed the memory budget of 1048576");
  EXPECT_EQ(run(chat, {floats({2}, {1, 1})}), (Floats{3}));
}

TEST_P(State, MemoryStaysFlatOverManyStepsAndShapes) {
  Session window = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {fresh}), recent = state(b, "recent", {Dim::unknown()});
    const Value sum = reduce_sum(ref_get(recent), {0});
    ref_set(recent, x * 2);
    ref_append(recent, sum * 0, 0);
    return {x + sum};
  });
  const auto most_over = [&](int steps) {
    size_t most = 0;
    for (int i = 0; i < steps; ++i) {
      run(window, {floats(Floats(i * 37 % 500))});
      most = std::max(most, window.memory().total);
    }
    return most;
  };
  const size_t early = most_over(500);
  EXPECT_LE(most_over(5000), early * 3 / 2);
}

TEST_P(State, APollCanStopAnEndlessLoop) {
  Session endless = session([](Builder& b) -> Values {
    const Value count = state(b, "count", {}), yes = scalar(b, 1, abstract::boolean);
    while_loop(yes, {}, [&](const Values&) {
      ref_add(count, scalar(b, 1, abstract::float32));
      return Values{yes};
    });
    return {};
  });
  endless.set_poll([polls = 0]() mutable {
    if (++polls == 100) throw std::runtime_error("interrupted");
  });
  EXPECT_FAILS(run_all(endless, {}), "interrupted");
  EXPECT_EQ(state_of(endless), (Floats{0}));
}

TEST_P(State, AReadKeepsItsValueWhenTheRefIsWrittenAfterwards) {
  Session reads = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {2}) + 1, ref = ref_new(x), before = ref_get(ref),
                flipped = ref_get(ref, {Range{.step = -1}});
    ref_set(ref, flipped, {Range{}});
    const Value between = ref_get(ref);
    ref_set(ref, before * 100);
    ref_add(ref, between);
    return {concat({x, before, flipped, between, ref_freeze(ref)}, 0)};
  });
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(run(reads, {floats({0, 1})}), (Floats{1, 2, 1, 2, 2, 1, 2, 1, 102, 201}));
}

TEST_P(State, AnOutputIsNotTheState) {
  Session keep = session([](Builder& b) -> Values {
    const Value kept = state(b, "kept", {1}), next = ref_get(kept) + 1;
    ref_set(kept, next);
    return {next, ref_get(kept)};
  });
  for (const ffi::Value& output : run_all(keep, {}))
    output.as<ffi::TensorView>().values<float>()[0] = -5;
  EXPECT_EQ(run(keep, {}), (Floats{2}));
}

TEST_P(State, StateThatDoesNotFitIsRefusedWhole) {
  Session pair = session([](Builder& b) -> Values {
    const Value first = state(b, "first", {batch}),
                second = state(b, "second", {batch, Dim::unknown()});
    return {ref_get(first), ref_get(second)};
  });
  pair.set_state(std::vector{floats({1}), floats({2, 3}, {1, 2})});
  EXPECT_FAILS(pair.set_state(std::vector{floats({4, 5}), floats({6}, {1, 1})}),
               "state \"second\" must be f32[batch, ?], not f32[1, 1]");
  EXPECT_FAILS(pair.set_state(std::vector{integer(1), floats({6}, {1, 1})}), "not i64[]");
  EXPECT_EQ(run(pair, {}), (Floats{1}));
}

TEST_P(State, RefsOfTheCallerAreWrittenOnlyByARunThatSucceeds) {
  Session rows(compile(build(table), backend(), {}, StateUse::kLent));
  const std::vector<Ref> refs{Ref(floats(Floats(2000, 9), {1000, 2}))};
  std::vector<ffi::Value> outputs(1);
  rows.run(Inputs{integer(0), floats({1, 2})}, outputs, refs);
  EXPECT_EQ(floats_of(outputs[0]), (Floats{9, 9}));
  EXPECT_FAILS(rows.run(Inputs{integer(1000), floats({3, 4})}, outputs, refs), "1000");
  Floats expected(2000, 9);
  expected[0] = 1, expected[1] = 2;
  EXPECT_EQ(floats_of(refs[0].read()), expected);
  EXPECT_EQ(state_of(rows), Floats(2000, 0));
}

}  // namespace
}  // namespace tenon::runtime::tests
