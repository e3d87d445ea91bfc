// Fails each allocation in turn: of a run, a batch or an edit.
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <numeric>

#include "tenon/tenon.h"

namespace {

thread_local int64_t allocations_left = -1;  // Negative never fails.

}  // namespace

void* operator new(size_t bytes) {
  void* const memory = allocations_left-- == 0 ? nullptr : std::malloc(bytes);
  return memory ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tenon {
namespace {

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

// Whether the action failed, which it may only for want of the allocation with this number.
bool fails_at(int64_t allocation, bool& has_reached_it, const std::function<void()>& action) {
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

// The change is made to two forks, which share a page that is partly full.
void fail_each_allocation(const std::function<void(Sessions&)>& change) {
  const Model model = load_from_memory(kPaged, {.backend = "cpu", .threads = 1});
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
  ASSERT_NE(after, before);

  int failures = 0;
  for (bool has_reached_it = true; has_reached_it; ++failures) {
    Sessions sessions = forks();
    const Checkpoint marks[] = {sessions[0].checkpoint(), sessions[1].checkpoint()};
    if (fails_at(failures, has_reached_it, [&] { change(sessions); })) {
      ASSERT_EQ(contents(sessions), before) << "allocation " << failures;
      change(sessions);
    }
    ASSERT_EQ(contents(sessions), after) << "allocation " << failures;
    for (const int i : {0, 1}) sessions[i].rollback(marks[i]);
    ASSERT_EQ(contents(sessions), before) << "allocation " << failures;
  }
  EXPECT_GT(failures, 2);
}

TEST(Faults, AWriteToASharedPageIsWholeOrNothing) {
  const Inputs inputs{{"x", positions(70)}};
  fail_each_allocation([&](Sessions& sessions) { sessions[1].run(inputs); });
}

TEST(Faults, ABatchIsWholeOrNothing) {
  const std::vector<Inputs> inputs{{{"x", positions(1)}}, {{"x", positions(40)}}};
  fail_each_allocation([&](Sessions& sessions) { run_batch(sessions, inputs); });
}

TEST(Faults, AnEditIsWholeOrNothing) {
  const std::vector<int64_t> rows{1, 1, 0};
  const std::map<std::string, Tensor> state{{"cache", positions(5)}};
  fail_each_allocation([&](Sessions& sessions) { sessions[0].truncate(30); });
  fail_each_allocation([&](Sessions& sessions) { sessions[0].select(rows); });
  fail_each_allocation([&](Sessions& sessions) { sessions[0].assign(state); });
  fail_each_allocation([&](Sessions& sessions) { sessions[0].reset(); });
}

}  // namespace
}  // namespace tenon
