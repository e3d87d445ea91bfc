// What threads may share, and what they get if they share more. Also run under TSan.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "tenon/tenon.h"

namespace tenon {
namespace {

constexpr char kProgram[] = R"(tenon 1
fn main(x: f32[n], cache: ref<f32[?]>, total: ref<f32>) -> (y: f32) {
  append(cache, softmax(x, axis=0) @ ones([n, n]))
  for item in x { total[...] += item }
  total[...] + f32(len(cache))
})";

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < count; ++thread) threads.emplace_back(work, thread);
}

float number(const Tensor& x) { return x.values<float>()[0]; }

// Whether the call got its turn.
template <class Call>
bool attempt(const Call& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("already in use"), std::string::npos) << error.what();
    return false;
  }
}

class Threads : public testing::TestWithParam<const char*> {
 protected:
  // oneTBB is not instrumented, so TSan can follow only one kernel thread.
  const Options options{.backend = GetParam(), .threads = 1};
  const Inputs inputs{{"x", Tensor({1.f, 2.f}, {2})}};
};

TEST_P(Threads, EightSessionsShareOneModel) {
  const Model model = load_from_memory(kProgram, options);
  on_threads(8, [&](int) {
    Session session = model.session();
    for (int i = 0; i < 100; ++i) {
      const Checkpoint mark = session.checkpoint();
      EXPECT_EQ(number(session.run(inputs)["y"]), 5 * (i / 2 + 1));
      if (i % 2 == 0) session.rollback(mark);
    }
  });
}

TEST_P(Threads, ForksThatSharePagesAreBatchedAndEditedAtOnce) {
  const char* text = R"(tenon 1
fn main(x: f32[batch, n], cache: ref<f32[batch, ?]>) -> (y: f32) {
  append(cache, x, axis=1)
  sum(cache[...])
})";
  const Inputs pair{{"x", Tensor({1.f, 2.f}, {1, 2})}};
  Session first = load_from_memory(text, options).session();
  for (int i = 0; i < 50; ++i) first.run(pair);
  on_threads(4, [&](int) {
    for (int i = 0; i < 20; ++i) {
      std::vector<Session> forks;
      forks.push_back(first.fork());
      forks.push_back(forks[0].fork());
      forks[1].truncate(2 * i);
      const std::vector<Outputs> outputs = run_batch(forks, {pair, pair});
      EXPECT_EQ(number(outputs[0]["y"]), 153);
      EXPECT_EQ(number(outputs[1]["y"]), 3 * i + 3);
    }
  });
}

TEST_P(Threads, ModelsFillOneCacheAtOnce) {
  const Tensor weights(std::vector<float>(256 * 256, 1), {256, 256});
  const Inputs ones{{"x", Tensor(std::vector<float>(256, 1), {1, 256})}};
  const auto layer = [&](const NamedArrays& given) {
    return NamedArrays{{"y", matmul(given.at("x"), weights)}};
  };
  Options cached = options;
  cached.cache = testing::TempDir() + "/cache";
  on_threads(4, [&](int) {
    for (int i = 0; i < 5; ++i) {
      const Model model = trace(layer, {{"x", float32, Shape{1, 256}}}, cached);
      EXPECT_EQ(number(model.session().run(ones).at(0)), 256);
    }
  });
}

TEST_P(Threads, EachCallOnASharedSessionIsWholeOrRefused) {
  Session session = load_from_memory(kProgram, options).session();
  std::atomic<int> runs = 0;
  on_threads(4, [&](int) {
    for (int i = 0; i < 300; ++i) {
      runs += attempt([&] { session.run(inputs); });
      attempt([&] { session.checkpoint(); });
      attempt([&] {
        const auto state = session.fork().state();
        EXPECT_EQ(2 * number(state.at("total")), 3 * state.at("cache").size());
      });
    }
  });
  EXPECT_GT(runs, 0);
  EXPECT_EQ(number(session.state().at("total")), 3 * runs);
}

TEST_P(Threads, AnotherThreadCancelsARun) {
  Session session = load_from_memory(R"(tenon 1
fn main(r: ref<f32>) { while r[...] >= 0 { r[...] += 1 } })",
                                     options)
                        .session();
  std::jthread runner([&] {
    std::string kind;
    while (kind.empty() || kind == "RuntimeError") {
      try {
        session.run({});
      } catch (const Error& error) {
        kind = error.kind();
      }
    }
    EXPECT_EQ(kind, "CancelledError");
  });
  while (attempt([&] { session.state(); })) std::this_thread::yield();
  while (!attempt([&] { session.state(); })) session.cancel();
  runner.join();
  EXPECT_EQ(number(session.state().at("r")), 0);
}

TEST_P(Threads, AFunctionIsSharedAndEachCallOnASharedRefIsWholeOrRefused) {
  const Ref weight(Tensor({1.f}, {}));
  const auto count = jit([&](const Ref& total, Array x) { total.add(sum(x * weight)); }, options);
  const Ref shared(Tensor::zeros(float32, {}));
  std::atomic<int> calls = 0;
  on_threads(4, [&](int thread) {
    const Ref own(Tensor::zeros(float32, {}));
    for (int i = 0; i < 300; ++i) {
      count(own, Tensor({1.f, 1.f * thread}, {2}));
      calls += attempt([&] { count(shared, Tensor({1.f}, {})); });
      attempt([&] { shared.read(); });
    }
    EXPECT_EQ(number(own.read()), 300 * (1 + thread));
  });
  EXPECT_GT(calls, 0);
  EXPECT_EQ(number(shared.read()), calls);
}

INSTANTIATE_TEST_SUITE_P(Backends, Threads, testing::Values("reference", "cpu"));

}  // namespace
}  // namespace tenon
