#include <random>

#include "compiler/transforms/transforms.h"
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

// Random reads and writes of two refs of four elements, inside branches and loops.
Value meddle(std::mt19937 random, const Values& refs, Value x, int depth) {
  Builder& builder = *x.builder;
  for (int i = 0; i < 5; ++i) {
    const Value ref = refs[random() % 2];
    const Value place = convert(less(index(x, {Dim(0)}), index(x, {Dim(1)})), abstract::int64);
    const Subscripts choices[] = {
        {}, {Dim(2)}, {Range{1, 3}}, {Range{.step = -2}}, {place}, {sizes(builder, {3, 0})}};
    const Subscripts& at = choices[random() % std::size(choices)];
    const auto inner = [&, seed = random()](Value y, int salt) {
      return meddle(std::mt19937(seed + salt), refs, y, depth + 1);
    };
    switch (random() % (depth < 2 ? 8 : 5)) {
      case 0:
        ref_set(ref, index(x, at), at);
        break;
      case 1:
        ref_add(ref, index(x, at), at);
        break;
      case 2:
        x = sin(x + ref_get(ref));
        break;
      case 3:
        x = sin(x * ref_swap(ref, index(x, {Dim(3)}), {place}));
        break;
      case 4: {
        const Value local = ref_new(x);
        ref_add(local, ref_get(ref, at), at);
        x = cos(ref_freeze(local));
        break;
      }
      case 5:
        x = cond(
            convert(place, abstract::boolean), [&] { return Values{inner(x, 0)}; },
            [&] { return Values{inner(x, 1)}; })[0];
        break;
      case 6:
        x = scan(builder, 3, {x}, {}, false,
                 [&](const Values& given) { return Values{inner(given[0], 0)}; })[0];
        break;
      default:
        x = while_loop(
            convert(place, abstract::boolean), {x, size(builder, 0)}, [&](const Values& given) {
              return Values{less(given[1], size(builder, 1)), inner(given[0], 0), given[1] + 1};
            })[0];
    }
  }
  return x;
}

TEST(Discharge, RandomStatefulProgramsAgreeWithTheirPureForms) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const Program stateful = build([&](Builder& builder) {
      const Value x = input(builder, "x", {4});
      const Values refs{state(builder, "a", {4}), state(builder, "b", {4})};
      for (const Value ref : refs) ref_add(ref, x);
      return Values{meddle(std::mt19937(seed), refs, x, 0)};
    });
    const Program pure = discharge(stateful, environment());
    ASSERT_TRUE(effects_of(pure).empty());
    Session with_state(compile(stateful, "reference")), without(compile(pure, "reference"));
    Inputs inputs(3, floats({0, 0, 0, 0}));
    for (const Floats& x : {Floats{0.1, 0.7, -0.3, 0.9}, Floats{0.5, -0.2, 0.8, 0.4}}) {
      inputs[0] = floats(x);
      inputs = run_all(without, inputs);
      ASSERT_EQ(run(with_state, {floats(x)}), floats_of(inputs[0]));
      for (const int i : {0, 1})
        ASSERT_EQ(floats_of(with_state.state()[i]), floats_of(inputs[i + 1]));
    }
  }
}

}  // namespace
}  // namespace tenon::runtime::tests
