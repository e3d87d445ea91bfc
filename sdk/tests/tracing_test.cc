#include <gmock/gmock.h>

#include <cmath>

#include "tenon/tenon.h"

namespace tenon {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Floats = std::vector<float>;

Tensor vector(const Floats& values) { return {values, {std::ssize(values)}}; }
Floats floats(const Tensor& x) { return {x.values<float>().begin(), x.values<float>().end()}; }

TEST(Jit, TracesOnceForEverySizeUnlessTheFunctionLooks) {
  int traces = 0;
  const auto blind = jit([&](Array x, Array rate) { return ++traces, x * rate / x.dim(0); });
  EXPECT_EQ(floats(blind(vector({2, 4}), 2.0)), Floats({2, 4}));
  EXPECT_EQ(floats(blind(vector({3, 6, 9}), 1.0)), Floats({1, 2, 3}));
  EXPECT_EQ(traces, 1);
  const auto looks = jit([](Array x) { return value_of(x.dim(0)) > 2 ? x[Slice{1}] : -x; });
  EXPECT_EQ(floats(looks(vector({1, 2}))), Floats({-1, -2}));
  EXPECT_EQ(floats(looks(vector({1, 2, 3}))), Floats({2, 3}));
}

TEST(Jit, ContainersGoInAndComeOut) {
  const auto totals = jit([](const std::map<std::string, Arrays>& groups) {
    NamedArrays sums;
    for (const auto& [name, group] : groups) sums[name] = sum(concatenate(group));
    return std::pair(sums, Arrays{1.5});
  });
  using Groups = std::map<std::string, std::vector<Tensor>>;
  EXPECT_EQ(floats(totals(Groups{{"a", {vector({1, 2}), vector({3})}}}).first.at("a")), Floats{6});
  EXPECT_EQ(floats(totals(Groups{{"b", {vector({1, 2})}}, {"c", {vector({3})}}}).first.at("c")),
            Floats{3});
}

TEST(Jit, RefsKeepTheirContentsAndAFailedCallChangesNothing) {
  const Ref calls(vector({0})), cache(vector({0, 0}));
  const auto store = jit([&](const Ref& target, Array place) {
    calls.add(1);
    target.set(calls[0], {place});
  });
  store(cache, 1);
  EXPECT_THAT([&] { store(cache, 2); }, ThrowsMessage<Error>(HasSubstr("out of range")));
  store(cache, 0);
  EXPECT_EQ(floats(cache.read()), Floats({2, 1}));
  store(calls, 0);
  EXPECT_EQ(floats(calls.read()), Floats{3});
}

TEST(Jit, KeysThatBarelyDifferHaveTheirOwnTraces) {
  const auto scaled = jit([](const std::map<double, Array>& terms) {
    return terms.begin()->second * (terms.begin()->first * 1e9);
  });
  EXPECT_EQ(floats(scaled(std::map<double, Tensor>{{1e-9, vector({1})}})), Floats{1});
  EXPECT_EQ(floats(scaled(std::map<double, Tensor>{{2e-9, vector({1})}})), Floats{2});
}

TEST(Jit, AnUnsignedNumberDoesNotTurnNegative) { EXPECT_THROW(Array{UINT64_MAX}, Error); }

TEST(Jit, OneRefPassedTwiceToAWriterIsRefused) {
  const auto update = jit([](const Ref& a, const Ref& b) { return a.add(1), b.get(); });
  const Ref a(vector({0})), b(vector({0}));
  EXPECT_EQ(floats(update(a, b)), Floats{0});
  EXPECT_THAT([&] { update(a, a); }, ThrowsMessage<Error>(HasSubstr("passed twice")));
}

TEST(Jit, WhatEscapesIsRefused) {
  Array leaked;
  jit([&](Array x) { leaked = x; })(vector({1}));
  EXPECT_THAT([&] { leaked + 1; }, ThrowsMessage<Error>(HasSubstr("no function is being traced")));
  EXPECT_THAT([&] { jit([&] { return leaked + 1; })(); },
              ThrowsMessage<Error>(HasSubstr("leaked")));
  EXPECT_THAT([] { jit([](Array x) { return Ref(x); })(1.0); },
              ThrowsMessage<Error>(HasSubstr("escape")));
}

TEST(Jit, ControlFlowCarriesTrees) {
  const auto function = jit([](Array x) {
    const auto doubled =
        while_loop([](auto carried) { return sum(carried.first) < 20; },
                   [](auto carried) { return std::pair(carried.first * 2, carried.second + 1); },
                   std::pair(x, 0.0));
    const auto running =
        scan([](Array total, Array item) { return std::pair(total + item, total); }, doubled.second,
             doubled.first);
    return cond(
        running.first > 0, [&] { return running.second; }, [&] { return x; });
  });
  EXPECT_EQ(floats(function(vector({1, 2}))), Floats({3, 11}));
}

TEST(Transforms, ComposeInAnyOrder) {
  const auto cube = [](Array x) { return x * x * x; };
  const auto steep =
      custom_jvp(cube, [](auto, Array, auto tangents) { return 5 * std::get<0>(tangents); });
  const auto capped =
      custom_vjp(cube, [](auto, Array, Array back) { return std::tuple(minimum(back, 2)); });
  const auto results = jit([&](Array x) {
    return Arrays{vmap(grad(grad(cube)))(x),
                  jvp(vmap(grad(cube)), x, 1).second,
                  vjp(vmap(grad(cube)), x).second(1),
                  vmap(grad(steep))(x),
                  grad([&](Array y) { return 9 * sum(capped(y)); })(x),
                  vmap([](Array a, Array b) { return axis_sum(a * b[0], "i"); },
                       {{0, std::nullopt}, "i"})(x, x)};
  })(vector({1, 2}));
  const Floats expected[] = {{6, 12}, {6, 12}, {6, 12}, {5, 5}, {2, 2}, {3, 3}};
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(floats(results[i]), expected[i]) << i;
}

TEST(Trace, AModelRunsInsideAnotherWhichSavesWithItsWeights) {
  const Model inner = load_from_memory(
      "tenon 1\nfn main(x: f32[n], seen: ref<f32[?]>) { append(seen, x); y = sum(seen[...]); y }");
  const NamedRefs state = inner.initial_state();
  const Tensor weights = vector(Floats(100, 0.5));
  const auto outer = [&](const NamedArrays& inputs) {
    return inner({{"x", inputs.at("x") * weights}}, state);
  };
  const std::string path = testing::TempDir() + "outer.tn";
  trace(outer, {{"x", float32, Shape{}}}).save(path);
  Session session = load(path).session();
  session.run({{"x", Tensor({1.f}, {})}});
  EXPECT_EQ(floats(session.run({{"x", Tensor({2.0}, {})}})["y"]), Floats{150});
}

TEST(Sessions, MayPutTheirOutputsWhereTheirInputsWere) {
  Session session =
      load_from_memory("tenon 1\nfn main(a: f32[n], b: f32[n]) { a + b, a }").session();
  std::vector<Value> values{Tensor({1.f}, {1}), Tensor({1.f}, {1})};
  for (int i = 0; i < 5; ++i) session.run(values, values);
  EXPECT_EQ(values[0].as<Tensor>().values<float>()[0], 13);
  EXPECT_EQ(values[1].as<Tensor>().values<float>()[0], 8);
}

TEST(PackedCalls, WriteRefsAndFillResultsWhetherTheyBorrowTensorsOrOwnThem) {
  const ffi::Function add_to("add_to", [](ffi::TensorView total, ffi::TensorView x, double by) {
    total.values<float>()[0] += x.values<float>()[0] * static_cast<float>(by);
  });
  const ffi::Function negate("negate", [](const Tensor& out, const Tensor& x) {
    out.values<float>()[0] = -x.values<float>()[0];
  });
  const Ref total(Tensor({1.f}, {1}));
  const auto step = jit([&](Array x) {
    call_packed(add_to, {accumulates(total), x, 10.0});
    return call_packed(negate, {result_like(x), reads(total)})[0];
  });
  EXPECT_EQ(step(Tensor({2.f}, {1})).values<float>()[0], -21);
  EXPECT_EQ(step(Tensor({3.f}, {1})).values<float>()[0], -51);
}

}  // namespace
}  // namespace tenon
