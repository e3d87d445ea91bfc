// Programs without state.
#include <cmath>
#include <thread>

#include "runtime/tests/harness.h"
#include "tenon/ffi/containers.h"

namespace tenon::runtime::tests {
namespace {

ON_EACH_BACKEND(Running);

const Dim n = Dim::symbol("n"), m = Dim::symbol("m");

TEST_P(Running, OneCompilationServesEveryShape) {
  Session sums = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {n, m});
    return {reduce_sum(x * x + 1, {1})};
  });
  EXPECT_EQ(run(sums, {floats({1, 2, 3, 4}, {2, 2})}), (Floats{7, 27}));
  EXPECT_EQ(run(sums, {floats(Floats(300, 2), {1, 300})}), (Floats{1500}));
  EXPECT_EQ(run(sums, {floats({}, {3, 0})}), (Floats{0, 0, 0}));
  EXPECT_EQ(run(sums, {floats({1, 2, 3, 4}, {2, 2})}), (Floats{7, 27}));
}

TEST_P(Running, AWrongInputIsNamedWithBothTypes) {
  Session add = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {n}), y = input(b, "y", {n});
    return {concat({x + y, input(b, "z", {n + 1})}, 0)};
  });
  const ffi::Tensor one = floats({1}), two = floats({1, 2});
  EXPECT_FAILS(run(add, {integer(1), one, two}), "input \"x\" must be f32[n], not i64[]");
  EXPECT_FAILS(run(add, {one, two, two}),
               "input \"y\" must be f32[n], not f32[2]\n  n is 1 in \"x\"");
  EXPECT_FAILS(run(add, {one, one, one}), "n + 1 is 2");
  EXPECT_FAILS(run(add, {one, {}, two}), "input \"y\" is missing");
  EXPECT_FAILS(run(add, {one, "text", two}), "input \"y\" must be f32[n], not");
  EXPECT_EQ(run(add, {one, one, two}), (Floats{2, 1, 2}));
}

TEST_P(Running, WhatWasNotProvedIsCheckedAtEachNewShape) {
  Session product = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {1, n}), y = input(b, "y", {m, 1});
    b.set_label("layer");
    return {matmul(x, y)};
  });
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_FAILS(run(product, {floats({1, 2}, {1, 2}), floats({1}, {1, 1})}),
                 "n (which is 2) and m (which is 1) must be equal");
  }
  EXPECT_EQ(run(product, {floats({1, 2}, {1, 2}), floats({3, 4}, {2, 1})}), (Floats{11}));
}

TEST_P(Running, StridedAndUnalignedInputsAreRead) {
  Session twice = session([](Builder& b) -> Values { return {input(b, "x", {2}) * 2}; });
  const float spaced[] = {1, 0, 2};
  EXPECT_EQ(run(twice, {ffi::Tensor::wrap(ffi::dtype_of<float>, {2}, spaced, nullptr, {2})}),
            (Floats{2, 4}));
  alignas(4) char bytes[9];
  std::memcpy(bytes + 1, spaced, 8);
  EXPECT_EQ(run(twice, {ffi::Tensor::wrap(ffi::dtype_of<float>, {2}, bytes + 1, nullptr)}),
            (Floats{2, 0}));
}

TEST_P(Running, OutputsAliasNothing) {
  Session aliases = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {2}), y = x + 1;
    return {x, y, y, reshape(y, {1, 2}), scalar(b, 7, abstract::float32)};
  });
  const ffi::Tensor x = floats({1, 2});
  const std::vector<ffi::Value> first = run_all(aliases, {x}), second = run_all(aliases, {x});
  const std::vector<Floats> expected{{1, 2}, {2, 3}, {2, 3}, {2, 3}, {7}};
  for (const auto& outputs : {first, second}) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(floats_of(outputs[i]), expected[i]);
      outputs[i].as<ffi::TensorView>().values<float>()[0] = -1;
    }
  }
  EXPECT_EQ(floats_of(x), (Floats{1, 2}));
}

TEST_P(Running, ViewsOfViewsReadTheRightElements) {
  Session views = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {2, n}) + 0.5;
    const Value flipped = index(transpose(x, {1, 0}), {Range{.step = -1}});
    return {broadcast(flipped, {2, n, 2}) - 0.5, flipped};
  });
  const std::vector<ffi::Value> outputs = run_all(views, {floats({1, 2, 3, 4, 5, 6}, {2, 3})});
  EXPECT_EQ(floats_of(outputs[0]), (Floats{3, 6, 2, 5, 1, 4, 3, 6, 2, 5, 1, 4}));
  EXPECT_EQ(floats_of(outputs[1]), (Floats{3.5, 6.5, 2.5, 5.5, 1.5, 4.5}));
}

TEST(Arena, AChainNeedsTwoPlacesHoweverLongItIs) {
  Session chain(compile(build([](Builder& b) -> Values {
                          Value x = input(b, "x", {n});
                          for (int i = 0; i < 20; ++i) x = x + 1;
                          return {x};
                        }),
                        "reference"));
  EXPECT_EQ(run(chain, {floats(Floats(1024, 0))}), Floats(1024, 20));
  EXPECT_EQ(chain.memory().arena, 2 * 4096);
  EXPECT_EQ(chain.memory().unshared, 19 * 4096);
}

TEST_P(Running, ACompositeThatNobodyClaimsIsDecomposed) {
  Session soft = session(
      [](Builder& b) -> Values { return {softmax(input(b, "x", {n}, abstract::float64), 0)}; });
  const ffi::Value result = run_all(soft, {ffi::Tensor({0.0, std::log(3.0)}, {2})})[0];
  EXPECT_NEAR(result.as<ffi::TensorView>().values<double>()[1], 0.75, 1e-15);
}

TEST_P(Running, SizesMayDependOnData) {
  Session positive = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {n});
    const Value kept = gather(x, {nonzero(less(scalar_like(x, 0), x))}, 0);
    const Dim copies = as_sizes(input(b, "copies", {}, abstract::int64))[0];
    return {broadcast(kept, {copies, kept.dim(0)}) * 10};
  });
  EXPECT_EQ(run(positive, {floats({1, -2, 3}), integer(2)}), (Floats{10, 30, 10, 30}));
  EXPECT_EQ(run(positive, {floats({-1}), integer(2)}), Floats{});
  EXPECT_NE(error_of([&] { run(positive, {floats({1}), integer(-2)}); }), "");
  EXPECT_NE(error_of([&] { run(positive, {floats({1}), integer(int64_t{1} << 62)}); }), "");
  EXPECT_EQ(run(positive, {floats({4, 5}), integer(1)}), (Floats{40, 50}));
}

TEST_P(Running, BranchesMayGiveDifferentSizes) {
  Session branch = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {n}) + 1;
    const Value chosen = cond(
        less(input(b, "k", {}, abstract::int64), size(b, 0)), [&] { return Values{x}; },
        [&] {
          return Values{concat({x, -x}, 0)};
        })[0];
    return {chosen * 2};
  });
  EXPECT_EQ(run(branch, {floats({1, 2}), integer(-1)}), (Floats{4, 6}));
  EXPECT_EQ(run(branch, {floats({1, 2}), integer(1)}), (Floats{4, 6, -4, -6}));
}

TEST_P(Running, ALoopCarriesValuesThatChangePlacesAndGrow) {
  Session fibonacci = session([](Builder& b) -> Values {
    const Value count = input(b, "count", {}, abstract::int64), zero = size(b, 0),
                one = full(b, {1}, 1, abstract::float32);
    const Values last =
        while_loop(less(zero, count), {zero, one, one, one}, [&](const Values& v) -> Values {
          return {less(v[0] + 1, count), v[0] + 1, v[1] + v[2], v[1], concat({v[3], v[1]}, 0)};
        });
    return {last[3]};
  });
  EXPECT_EQ(run(fibonacci, {integer(6)}), (Floats{1, 1, 2, 3, 5, 8, 13}));
  EXPECT_EQ(run(fibonacci, {integer(0)}), (Floats{1}));
}

TEST_P(Running, AScanStacksItsSlicesInEitherDirection) {
  for (const bool reverse : {false, true}) {
    Session sums = session([&](Builder& b) -> Values {
      const Value x = input(b, "x", {n, 2});
      const Values last = scan(b, n, {full(b, {2}, 0, abstract::float32)}, {x}, reverse,
                               [](const Values& v) -> Values {
                                 return {v[0] + v[1], v[0]};
                               });
      return {last[1]};
    });
    EXPECT_EQ(run(sums, {floats({1, 2, 3, 4, 5, 6}, {3, 2})}),
              (reverse ? Floats{8, 10, 5, 6, 0, 0} : Floats{0, 0, 1, 2, 4, 6}));
    EXPECT_EQ(run(sums, {floats({}, {0, 2})}), Floats{});
  }
}

TEST_P(Running, RecursionRunsUpToItsLimit) {
  Session triangle = session([](Builder& b) -> Values {
    const Type number = abstract::Tensor(abstract::float32, {});
    const int sum = declare_function(b, "sum", {number}, {number}, {});
    define_function(b, sum, [&](const Values& v) {
      return cond(
          less(v[0], scalar_like(v[0], 1)), [&] { return v; },
          [&] { return Values{v[0] * 2 + call(b, sum, {v[0] - 1})[0]}; });
    });
    return call(b, sum, {input(b, "x", {})});
  });
  EXPECT_FAILS(run(triangle, {floats({1e6}, {})}), "sum recurses deeper than the limit");
  EXPECT_EQ(run(triangle, {floats({100}, {})}), (Floats{10100}));
}

TEST_P(Running, ListsThatShareItemsStayDistinct) {
  Session lists = session([](Builder& b) -> Values {
    const Value x = input(b, "x", {n}), start = list_of({x, x * 2});
    const Value first = list_insert(start, x * 3, size(b, 2)),
                second = list_insert(start, x * 4, size(b, 2));
    const Value third = list_insert(list_erase(first, size(b, -1)), x * 5, size(b, 0));
    return {list_concat(first, 0, false), list_concat(second, 1, true), third,
            list_get(first, input(b, "i", {}, abstract::int64))};
  });
  const std::vector<ffi::Value> outputs = run_all(lists, {floats({1, 10}), integer(-1)});
  EXPECT_EQ(floats_of(outputs[0]), (Floats{1, 10, 2, 20, 3, 30}));
  EXPECT_EQ(floats_of(outputs[1]), (Floats{1, 2, 4, 10, 20, 40}));
  ASSERT_EQ(outputs[2].as<ffi::Array>().size(), 3);
  EXPECT_EQ(floats_of(outputs[2].as<ffi::Array>()[0]), (Floats{5, 50}));
  EXPECT_EQ(floats_of(outputs[3]), (Floats{3, 30}));
  EXPECT_FAILS(run(lists, {floats({1}), integer(3)}), "position 3 is out of range for a list of 3");
}

TEST_P(Running, ThreadsShareAModel) {
  Session first =
      session([](Builder& b) -> Values { return {reduce_sum(input(b, "x", {n}) * 2, {0})}; });
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      Session own(first.model());
      for (int i = 0; i < 50; ++i)
        EXPECT_EQ(run(own, {floats(Floats(i, thread))}), Floats{2.f * i * thread});
    });
  }
}

}  // namespace
}  // namespace tenon::runtime::tests
