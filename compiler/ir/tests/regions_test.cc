// Scopes, captures, effects and dead code.
#include "compiler/ir/captures.h"
#include "compiler/ir/tests/programs.h"

namespace tenon::compiler::tests {
namespace {

class Regions : public testing::Test {
 protected:
  Value state(std::string name) {
    return builder.input({std::move(name)}, abstract::Ref{Tensor(abstract::float32, {2})});
  }
  Block region(const std::function<Values()>& body, bool isolated = false) {
    return builder.region(
        {}, [&](const Values&) { return body(); }, isolated);
  }

  Builder builder{{}};
  const Value x = input(builder, "x", {2});
};

TEST_F(Regions, WhatOneMakesCannotBeUsedOutsideIt) {
  Value inner;
  Dim count;
  region([&] {
    inner = nonzero(x);
    count = inner.dim(0);
    EXPECT_TRUE(builder.in_scope(count));
    return Values{};
  });
  EXPECT_REFUSED(-inner, "is used outside the branch");
  EXPECT_FALSE(builder.in_scope(count));
}

TEST_F(Regions, ShareWhatWasMadeOutsideButNotTheOtherWayRound) {
  const Value outer = exp(x);
  Value inner;
  const Block block = region([&] {
    inner = log(exp(x));
    return Values{inner};
  });
  EXPECT_THAT(captures(block), ElementsAre(outer.id));
  EXPECT_NE(log(outer), inner);
}

TEST_F(Regions, AnIsolatedOneSeesOnlyConstants) {
  const Value two = size(builder, 2);
  EXPECT_THAT(region([&] { return Values{two}; }, true).results, ElementsAre(two.id));
  EXPECT_REFUSED(region([&] { return Values{-x}; }, true), "is used outside");
}

TEST_F(Regions, NestOnlySoDeep) {
  const std::function<Values()> deeper = [&] {
    region(deeper);
    return Values{};
  };
  EXPECT_REFUSED(deeper(), "nest deeper than the limit");
  EXPECT_EQ(exp(x).producer()->op, &kExp);  // The builder is back in main.
}

TEST_F(Regions, ARefNeitherEscapesNorOutlivesItsFreezing) {
  EXPECT_REFUSED(region([&] { return Values{ref_new(x)}; }), "a ref cannot be returned");
  const Value ref = ref_new(x);
  EXPECT_REFUSED(region([&] { return Values{ref_freeze(ref)}; }), "frozen only where it was made");
  ref_freeze(ref);
  EXPECT_REFUSED(ref_get(ref), "after it was frozen");
}

TEST_F(Regions, EffectsInsideThemAreTheProgramsOwn) {
  const Value read = state("read"), written = state("written");
  const auto copy = [&] {
    ref_set(written, ref_get(read));
    return Values{};
  };
  cond(input(builder, "go", {}, abstract::boolean), copy, [] { return Values{}; });
  const Program program = finish(builder, {});
  EXPECT_THAT(written_refs(program.main.nodes.at(0)), ElementsAre(written.id));
  EXPECT_TRUE(effects_of(program).on(0).empty());
  EXPECT_FALSE(effects_of(program).on(1).empty());
  EXPECT_FALSE(effects_of(program).on(1).mutates());
  EXPECT_TRUE(effects_of(program).on(2).mutates());
}

TEST_F(Regions, DeadCodeGoesButWritesAndTheSourcesOfSizesStay) {
  const Value ref = state("ref");
  exp(x);
  ref_get(ref);
  ref_set(ref, -x);
  const Value counted = iota(builder, nonzero(less(x, x)).dim(0));
  EXPECT_THAT(operations_in(finish(builder, {counted})),
              ElementsAre("neg", "ref_assign", "less", "nonzero", "iota"));
}

TEST_F(Regions, AnUnusedConstantIsReleased) {
  const Value unused = size(builder, 3), used = size(builder, 4);
  const Program program = finish(builder, {used});
  EXPECT_FALSE(program.values[unused.id].constant);
  EXPECT_TRUE(program.values[used.id].constant);
}

}  // namespace
}  // namespace tenon::compiler::tests
