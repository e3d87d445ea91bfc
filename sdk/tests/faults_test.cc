// Fails each allocation, and each call of a plugin, in turn: in a run, a batch or an edit.
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <numeric>

#include "tenon/tenon.h"
#include "tests/faults/allocations.h"

namespace tenon {
namespace {

using tests::allocations_left;

constexpr char kProgram[] = R"(tenon 1
fn main(x: f32[n], cache: ref<f32[?]>, table: ref<f32[8]>, whole: ref<f32[8]>) {
  append(cache, x)
  for item in x { table[i64(item)] += sum(cache[...]) }
  whole[...] = whole[...] * 2 + table[...]
  cache[...]
})";

std::vector<float> contents_of(Session& session) {
  std::vector<float> all;
  for (const auto& [name, tensor] : session.state()) {
    all.insert(all.end(), tensor.values<float>().begin(), tensor.values<float>().end());
  }
  return all;
}

TEST(Faults, AFailedAllocationLeavesTheStateAsItWas) {
  const Model model = load_from_memory(kProgram, {.threads = 1});
  const Inputs first{{"x", Tensor({1.f}, {1})}}, second{{"x", Tensor({2.f, 3.f, 1.f}, {3})}};
  Session sound = model.session();
  sound.run(first);
  const std::vector<float> before = contents_of(sound);
  sound.run(second);

  int failures = 0;
  for (bool is_done = false; !is_done;) {
    Session session = model.session();
    session.run(first);
    const Checkpoint mark = session.checkpoint();
    allocations_left = failures++;
    try {
      session.run(second);
      is_done = std::exchange(allocations_left, -1) >= 0;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), "MemoryError") << error.what();
      ASSERT_EQ(contents_of(session), before) << "allocation " << failures;
      session.run(second);
    }
    ASSERT_EQ(contents_of(session), contents_of(sound)) << "allocation " << failures;
    session.rollback(mark);
    ASSERT_EQ(contents_of(session), before);
  }
  EXPECT_GT(failures, 10);
}

using Action = std::function<void()>;

// Whether the action failed, which it may only for want of the allocation with this number.
bool fails_at_allocation(int64_t allocation, bool& has_reached_it, const Action& action) {
  allocations_left = allocation;
  bool has_failed = false;
  try {
    action();
  } catch (const Error& error) {
    allocations_left = -1;
    EXPECT_EQ(error.kind(), "MemoryError") << error.what();
    has_failed = true;
  }
  has_reached_it = std::exchange(allocations_left, -1) < 0;
  return has_failed;
}

// The same for an allocation, a copy, a launch or a kernel of the backend "opaque".
bool fails_at_call(int64_t call, bool& has_reached_it, const Action& action) {
  setenv("TENON_OPAQUE_FAIL", ("any:" + std::to_string(call + 1)).c_str(), /*overwrite=*/1);
  has_reached_it = false;
  try {
    action();
  } catch (const Error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "injected failure", error.what());
    has_reached_it = true;
  }
  unsetenv("TENON_OPAQUE_FAIL");
  return has_reached_it;
}

struct Fault {
  const char* backend;
  decltype(&fails_at_call) fails_at;
};

constexpr Fault kFaults[] = {{"cpu", fails_at_allocation}, {"opaque", fails_at_call}};

constexpr char kPaged[] = R"(tenon 1
fn main(x: f32[batch, 1, n, 4], cache: ref<f32[batch, 1, ?, 4]>) {
  append(cache, x, axis=2)
  attention(x, cache[...], cache[...], scale=0.001, causal=1)
})";

Tensor positions(int64_t count) {
  const Tensor x = Tensor::empty(float32, std::vector<int64_t>{2, 1, count, 4});
  std::iota(x.values<float>().begin(), x.values<float>().end(), count);
  return x;
}

using Sessions = std::vector<Session>;

using Change = std::function<void(Sessions&)>;

// The change is made to two forks, which share a page that is partly full. Returns how often it
// failed.
int fail_each_step(const Fault& fault, const Change& change) {
  const Model model = load_from_memory(kPaged, {.backend = fault.backend, .threads = 1});
  const auto forks = [&] {
    Sessions sessions;
    sessions.push_back(model.session());
    sessions[0].run({{"x", positions(100)}});
    sessions.push_back(sessions[0].fork());
    return sessions;
  };
  const auto contents = [](Sessions& both) {
    return std::pair(contents_of(both[0]), contents_of(both[1]));
  };
  Sessions sound = forks();
  const auto before = contents(sound);
  change(sound);
  const auto after = contents(sound);
  EXPECT_NE(after, before);

  int failures = 0;
  bool has_reached_it = true;
  for (int step = 0; has_reached_it && !testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE(testing::Message() << "step " << step << " on " << fault.backend);
    Sessions sessions = forks();
    const Checkpoint marks[] = {sessions[0].checkpoint(), sessions[1].checkpoint()};
    if (fault.fails_at(step, has_reached_it, [&] { change(sessions); })) {
      ++failures;
      EXPECT_EQ(contents(sessions), before);
      change(sessions);
    }
    EXPECT_EQ(contents(sessions), after);
    for (const int i : {0, 1}) sessions[i].rollback(marks[i]);
    EXPECT_EQ(contents(sessions), before);
  }
  return failures;
}

void require_whole_or_nothing(const Change& change) {
  for (const Fault& fault : kFaults) EXPECT_GT(fail_each_step(fault, change), 1) << fault.backend;
}

TEST(Faults, AWriteToASharedPageIsWholeOrNothing) {
  const Inputs inputs{{"x", positions(70)}};
  require_whole_or_nothing([&](Sessions& sessions) { sessions[1].run(inputs); });
}

TEST(Faults, ABatchIsWholeOrNothing) {
  const std::vector<Inputs> inputs{{{"x", positions(1)}}, {{"x", positions(40)}}};
  require_whole_or_nothing([&](Sessions& sessions) { run_batch(sessions, inputs); });
}

TEST(Faults, AnEditIsWholeOrNothing) {
  const std::vector<int64_t> rows{1, 1, 0};
  const std::map<std::string, Tensor> state{{"cache", positions(5)}};
  require_whole_or_nothing([&](Sessions& sessions) { sessions[0].select(rows); });
  require_whole_or_nothing([&](Sessions& sessions) { sessions[0].assign(state); });
  // These may ask nothing of a device.
  for (const Change& change : {Change([](Sessions& sessions) { sessions[0].truncate(30); }),
                               Change([](Sessions& sessions) { sessions[0].reset(); })}) {
    EXPECT_GT(fail_each_step(kFaults[0], change), 1);
    fail_each_step(kFaults[1], change);
  }
}

}  // namespace
}  // namespace tenon
