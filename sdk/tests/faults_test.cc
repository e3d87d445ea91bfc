// Fails each allocation of a run in turn.
#include <gtest/gtest.h>

#include <cstdlib>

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

}  // namespace
}  // namespace tenon
