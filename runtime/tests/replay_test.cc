// Seeded property tests: whatever a session has been through, its state is that of the runs that
// still count.
#include <random>

#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

ON_EACH_BACKEND(Replay);

// Writes three refs in every way that the log tells apart, in an order that the seed picks.
Program mixed_writes(uint32_t seed) {
  return build([&](Builder& b) -> Values {
    std::mt19937 random(seed);
    const Value x = input(b, "x", {2, Dim::symbol("n")}), at = input(b, "at", {}, abstract::int64);
    const Value cache = state(b, "cache", {2, Dim::unknown()}), grid = state(b, "grid", {40, 6}),
                sum = state(b, "sum", {2, 1});
    const auto mixed = [&] {
      return sin(reduce_sum(ref_get(cache), {1}) + ref_get(sum) + ref_get(grid, {at, Dim(1)}));
    };
    const std::function<void()> writes[] = {
        [&] { ref_append(cache, x + mixed(), 1); },
        [&] {
          ref_set(cache, mixed(), {Range{}, Range{.start = -1}});
        },
        [&] {
          ref_add(cache, mixed(), {Ellipsis{}, Range{.step = -2}});
        },
        [&] {
          ref_set(cache, ref_get(cache, {Range{}, Range{.start = -3}}));
        },
        [&] { ref_set(sum, mixed()); },
        [&] { ref_add(sum, reduce_sum(x, {1})); },
        [&] {
          ref_set(grid, reshape(mixed(), {2}), {at, Range{1, 3}});
        },
        [&] {
          ref_add(grid, mixed(), {Range{3, 5}, reshape(rem(at, size(b, 6)), {1})});
        },
        [&] { ref_set(grid, ref_get(grid) * 0.5); },
    };
    const auto write = [&] {
      writes[random() % std::size(writes)]();
      return Values{};
    };
    writes[0]();
    for (int i = 0; i < 6; ++i) {
      random() % 4 ? write() : cond(less(at, size(b, 20)), write, write);
    }
    return {mixed() + ref_get(grid, {at * 2, Dim(0)})};  // Fails, after all the writes, from 20 up.
  });
}

std::vector<Floats> whole_state(Session& session) {
  std::vector<Floats> all;
  for (const ffi::Tensor& tensor : session.state()) all.push_back(floats_of(tensor));
  return all;
}

Inputs random_inputs(std::mt19937& random, int64_t limit) {
  Floats x(2 * (random() % 3 + 1));
  for (float& each : x) each = random() % 100 / 8.f;
  return {floats(x, {2, std::ssize(x) / 2}), integer(random() % limit)};
}

TEST_P(Replay, RunsCheckpointsRollbacksAndForksAgreeWithAReplayFromTheStart) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const auto model = compile(mixed_writes(seed), backend());
    std::mt19937 random(seed);
    Session session(model);
    std::vector<Inputs> history;
    std::vector<std::pair<effects::Mark, std::vector<Inputs>>> marks;
    for (int turn = 0; turn < 40; ++turn) {
      const uint32_t choice = random() % 16;
      const size_t mark = marks.empty() ? 0 : random() % marks.size();
      if (choice < 8) {
        const Inputs inputs = random_inputs(random, 25);
        const bool fits = inputs[1].as<ffi::TensorView>().values<int64_t>()[0] < 20;
        ASSERT_EQ(error_of([&] { run(session, inputs); }).empty(), fits);
        if (fits) history.push_back(inputs);
      } else if (choice < 11 || marks.empty()) {
        marks.emplace_back(session.checkpoint(), history);
      } else if (choice < 14) {
        session.rollback(marks[mark].first);
        history = marks[mark].second;
        marks.resize(mark + 1);
      } else if (choice == 14) {
        session.release(marks[mark].first);
        marks.erase(marks.begin() + mark);
      } else if (random() % 2) {
        session = session.fork();
        marks.clear();
      } else {
        session.reset();
        history.clear();
      }
      Session replay(model);
      for (const Inputs& inputs : history) run(replay, inputs);
      ASSERT_EQ(whole_state(session), whole_state(replay)) << "seed " << seed << ", turn " << turn;
    }
  }
}

// Fails each allocation, copy, launch and kernel of a run in turn, until the run has no more.
TEST(Faults, AFailureAnywhereInARunLeavesTheStateBitIdentical) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    setenv("TENON_OPAQUE_DECLINE", seed % 2 ? "add" : "", /*overwrite=*/1);
    const auto model = compile(mixed_writes(seed), "opaque");
    std::mt19937 random(seed);
    Session session(model), untroubled(model);
    int failures = 0;
    for (const std::string kind : {"any", "allocate", "copy", "launch", "kernel", "any"}) {
      const Inputs inputs = random_inputs(random, 20);
      const std::vector<Floats> before = whole_state(session);
      for (int event = 1;; ++event, ++failures) {
        setenv("TENON_OPAQUE_FAIL", (kind + ":" + std::to_string(event)).c_str(), /*overwrite=*/1);
        const std::string error = error_of([&] { run(session, inputs); });
        setenv("TENON_OPAQUE_FAIL", "", /*overwrite=*/1);
        if (error.empty()) break;
        ASSERT_PRED_FORMAT2(testing::IsSubstring, "injected failure", error);
        ASSERT_EQ(whole_state(session), before) << "seed " << seed << ", " << kind << " " << event;
      }
      run(untroubled, inputs);
      ASSERT_EQ(whole_state(session), whole_state(untroubled));
    }
    EXPECT_GT(failures, 50);
  }
}

TEST(Faults, ARollbackThatTheDeviceFailsIsFinishedByTheNextCall) {
  setenv("TENON_OPAQUE_DECLINE", "", /*overwrite=*/1);
  Session counter(compile(build([](Builder& b) {
                            ref_add(state(b, "count", {2}), input(b, "step", {2}));
                            return Values{};
                          }),
                          "opaque"));
  run_all(counter, {floats({1, 2})});
  const effects::Mark mark = counter.checkpoint();
  run_all(counter, {floats({10, 20})});
  setenv("TENON_OPAQUE_FAIL", "copy:1 of the rollback", /*overwrite=*/1);
  EXPECT_FAILS(counter.rollback(mark), "injected failure");
  EXPECT_EQ(whole_state(counter)[0], (Floats{1, 2}));
}

}  // namespace
}  // namespace tenon::runtime::tests
