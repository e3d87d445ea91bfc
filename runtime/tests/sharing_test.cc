// What sessions share: pages, and calls of regions.
#include <thread>

#include "compiler/ops/attention.h"
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

constexpr int64_t kWidth = 16, kPage = 64;

// One head, whose keys are also its values, between two products.
Values one_layer(Builder& b) {
  const Dim rows = Dim::symbol("rows"), tokens = Dim::symbol("tokens");
  const Value x = input(b, "x", {rows, tokens, kWidth});
  const Value cache = state(b, "cache", {rows, 1, Dim::unknown(), kWidth});
  Floats elements(kWidth * kWidth);
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<float>(i % 7) / 50;
  const Value weights =
      b.constant(Constant::copy_of(abstract::float32, {kWidth, kWidth}, elements.data()));
  const Value heads = unsqueeze(matmul(x, weights), {1});
  ref_set(cache, concat({ref_get(cache), heads}, 2));
  const Value all = ref_get(cache);
  return {matmul(squeeze(attention(heads, all, all, {.causal = true}), {1}), weights)};
}

Inputs tokens(int64_t count, float value, int64_t rows = 1) {
  return {floats(Floats(rows * count * kWidth, value), {rows, count, kWidth})};
}

class Sharing : public testing::Test {
 protected:
  const std::shared_ptr<const Model> model = compile(build(one_layer), "cpu");
};

TEST_F(Sharing, ForksHoldACommonPrefixOnceAndTheLastOneFreesIt) {
  std::vector<Session> forks;
  {
    Session prefix(model);
    run(prefix, tokens(10 * kPage + 1, 1));
    for (int i = 0; i < 5; ++i) forks.push_back(prefix.fork());
    EXPECT_EQ(model->pages_in_use(), 11);
    for (Session& fork : forks) run(fork, tokens(1, 2));
    EXPECT_EQ(model->pages_in_use(), 11 + 5);
  }
  EXPECT_EQ(model->pages_in_use(), 10 + 5);
  forks.clear();
  EXPECT_EQ(model->pages_in_use(), 0);
}

TEST_F(Sharing, TheLogHoldsPagesOnlyWhileACheckpointNeedsThem) {
  Session chat(model);
  run(chat, tokens(4 * kPage, 1));
  const effects::Mark mark = chat.checkpoint();
  run(chat, tokens(2 * kPage, 1));
  chat.rollback(mark);
  EXPECT_EQ(model->pages_in_use(), 4);
  chat.truncate(kPage);
  EXPECT_EQ(model->pages_in_use(), 4);
  chat.release(mark);
  EXPECT_EQ(model->pages_in_use(), 1);
}

TEST_F(Sharing, ThreadsForkAndDropOneSessionAtOnce) {
  Session prefix(model);
  run(prefix, tokens(kPage + 3, 1));
  Session first = prefix.fork();
  const Floats wanted = run(first, tokens(2, 3));
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 100; ++i) {
          Session fork = prefix.fork();
          EXPECT_EQ(run(fork, tokens(2, 3)), wanted);
        }
      });
    }
  }
  EXPECT_EQ(model->pages_in_use(), 3);
}

struct Batch {
  Batch(const std::shared_ptr<const Model>& model, std::vector<Inputs> given)
      : inputs(std::move(given)), outputs(inputs.size()) {
    while (sessions.size() < inputs.size()) sessions.emplace_back(model);
  }

  BatchProgress run() {
    std::vector<BatchItem> items;
    for (size_t i = 0; i < sessions.size(); ++i)
      items.push_back({&sessions[i], inputs[i], std::span(outputs).subspan(i, 1)});
    BatchProgress progress;
    Session::run_batch(items, progress);
    return progress;
  }

  std::vector<Inputs> inputs;
  std::vector<ffi::Value> outputs;
  std::vector<Session> sessions;
};

TEST_F(Sharing, EachProductIsCalledOnceWhateverTheLengths) {
  Batch batch(model, {tokens(1, 1), tokens(9, 2), tokens(3, 3)});
  run(batch.sessions[0], tokens(100, 1));
  const BatchProgress progress = batch.run();
  EXPECT_EQ(progress.merged_calls, 2);
  EXPECT_EQ(progress.members_of_merged_calls, 2 * 3);
}

TEST_F(Sharing, SessionsOfSeveralRowsAreJoinedByRow) {
  Batch batch(model, {tokens(2, 1, 3), tokens(2, 2, 5)});
  EXPECT_EQ(batch.run().members_of_merged_calls, 2 * 2);
  Session alone(model);
  EXPECT_EQ(floats_of(batch.outputs[1]), run(alone, batch.inputs[1]));
}

TEST_F(Sharing, ABatchThatIsStoppedAtAnyPointChangesNothing) {
  Batch batch(model, {tokens(kPage, 1), tokens(1, 2)});
  batch.run();
  int polls_left = 0, stops = 0;
  for (Session& session : batch.sessions) {
    session.set_poll([&] {
      if (polls_left-- == 0) throw std::runtime_error("stopped");
    });
  }
  for (; error_of([&] { batch.run(); }) == "stopped"; polls_left = ++stops) {
    EXPECT_EQ(model->pages_in_use(), 2);
    EXPECT_EQ(batch.sessions[1].state()[0].shape()[2], 1);
  }
  EXPECT_GT(stops, 5);
  EXPECT_EQ(model->pages_in_use(), 3);
}

}  // namespace
}  // namespace tenon::runtime::tests
