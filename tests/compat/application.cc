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

}  // namespace
