// An application written against the first release of the SDK. It is never edited.
#include <gtest/gtest.h>

#include "tenon/tenon.h"

namespace {

float number(const tenon::Tensor& x) { return x.values<float>()[0]; }

TEST(FirstRelease, SessionsRunAndRollBack) {
  const tenon::Model model = tenon::load("tests/compat/program.tn", {.backend = "cpu",
                                                                     .threads = 1,
                                                                     .precision = "f32",
                                                                     .state = "none",
                                                                     .seed = 1,
                                                                     .plugin_paths = {},
                                                                     .backend_options = {},
                                                                     .trainable = {},
                                                                     .memory_budget = 1 << 20,
                                                                     .timeout = 60,
                                                                     .optimise = true});
  EXPECT_EQ(model.inputs()[0].type() + model.outputs()[0].name + model.state()[0].name,
            "f32[n]totalseen");
  tenon::Session session = model.session("tests/compat/state.safetensors");
  const tenon::Inputs inputs{{"x", tenon::Tensor({3.f}, {1})}};
  const tenon::Checkpoint mark = session.checkpoint();
  EXPECT_EQ(number(session.run(inputs)["total"]), 56);
  session.rollback(mark);
  session.release(mark);
  EXPECT_EQ(number(session.fork().run(inputs).at(0)), 56);
  session.reset();
  EXPECT_EQ(session.state().at("seen").size(), 0);
}

TEST(FirstRelease, FunctionsAreTracedAndTrained) {
  const tenon::NamedRefs weights{{"w", tenon::Ref(tenon::Tensor({1.f}, {}), {.name = "w"})}};
  const tenon::Sgd optimiser(weights, {.momentum = 0, .weight_decay = 0});
  const auto loss = [](const tenon::NamedRefs& given, tenon::Array x) {
    return tenon::sum(given.at("w") * x);
  };
  tenon::jit([&](tenon::Array x) { optimiser.step(tenon::grad(loss)(weights, x), 0.5); })(
      tenon::Tensor({1.f, 3.f}, {2}));
  EXPECT_EQ(number(weights.at("w").read()), -1);
}

TEST(FirstRelease, ControlFlowAndTransformsTakeTrees) {
  using tenon::Array;
  const auto square = [](Array x) { return x * x; };
  const auto steep =
      tenon::custom_jvp(square, [](auto, Array, auto t) { return 9 * std::get<0>(t); });
  const auto flat =
      tenon::custom_vjp(square, [](auto, Array, Array t) { return std::tuple(0 * t); });
  const auto all = tenon::jit([&](Array x) {
    const Array first = x[0];
    return std::vector<Array>{
        tenon::cond(
            first > 0, [&] { return first; }, [&] { return -first; }),
        tenon::while_loop([](Array y) { return y < 10; }, square, first),
        tenon::scan([](Array total, Array y) { return std::pair(total + y, y); }, first, x,
                    {.length = {}, .reverse = true})
            .first,
        tenon::jvp(square, first, first).second,
        tenon::vjp(square, first).second(1.f),
        tenon::sum(tenon::vmap(square, {.in_axes = {0}, .axis_name = "i", .axis_size = {}})(x)),
        tenon::grad(steep)(first) + tenon::grad(flat)(first)};
  });
  std::vector<float> numbers;
  for (const tenon::Tensor& each : all(tenon::Tensor({2.f, 3.f}, {2})))
    numbers.push_back(number(each));
  EXPECT_EQ(numbers, (std::vector<float>{2, 16, 7, 8, 4, 13, 9}));
}

TEST(FirstRelease, AModelIsCalledInsideAnother) {
  const tenon::Model inner = tenon::load("tests/compat/program.tn");
  const tenon::NamedRefs state = inner.initial_state();
  const tenon::Model outer = tenon::trace(
      [&](const tenon::NamedArrays& given) {
        return inner({{"x", given.at("y") / 2}}, state);
      },
      {{.name = "y", .dtype = tenon::float32, .shape = tenon::Shape{tenon::Dim::symbol("n")}}});
  std::vector<tenon::Value> inputs{tenon::Tensor({6.f}, {1})}, outputs(outer.outputs().size());
  outer.session().run(inputs, outputs);
  EXPECT_EQ(number(outputs.back().as<tenon::Tensor>()), 36);
  EXPECT_TRUE(inner.parameters().empty());
}

}  // namespace
