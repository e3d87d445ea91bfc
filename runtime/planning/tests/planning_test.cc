// What a plan is made of, as opposed to what it computes.
#include <algorithm>
#include <cstdlib>

#include "compiler/ops/table.h"
#include "runtime/planning/arena.h"
#include "runtime/planning/plan.h"
#include "runtime/tests/harness.h"

namespace tenon::runtime::tests {
namespace {

using Kinds = std::vector<StepKind>;
using Texts = std::vector<std::string>;
using enum StepKind;

const Dim& n() {
  static const Dim symbol = Dim::symbol("n");
  return symbol;
}

// `declined` is what the device backend `opaque` leaves to the others.
std::shared_ptr<const Model> planned(const std::string& backend,
                                     const std::function<Values(Builder&)>& body,
                                     const char* declined = "") {
  setenv("TENON_OPAQUE_DECLINE", declined, /*overwrite=*/1);
  return compile(build(body), backend);
}

Kinds kinds_of(const Body& body) {
  Kinds kinds;
  for (const Phase& phase : body.phases) {
    for (const Step& step : phase.steps) kinds.push_back(step.kind);
  }
  return kinds;
}

Kinds kinds_of(const Model& model) { return kinds_of(model.plan().main.body); }

// Such as "cpu: exp add".
Texts regions_of(const Model& model) {
  Texts texts;
  for (const RegionReport& region : model.regions()) {
    std::string& text = texts.emplace_back(region.backend + ":");
    for (const RegionReport::Entry& entry : region.nodes)
      text.append(" ").append(entry.node->op->name());
  }
  return texts;
}

abstract::Tensor vector_of(int64_t length) { return {abstract::float32, {length}}; }

TEST(Arena, SharesAPlaceOnlyBetweenValuesThatAreNeverLiveTogether) {
  ArenaLayout layout;
  const int first = layout.assign(vector_of(8), nullptr, 0, 1);
  const int second = layout.assign(vector_of(8), nullptr, 1, 2);
  EXPECT_NE(second, first);
  EXPECT_EQ(layout.assign(vector_of(8), nullptr, 2, 3), first);
  EXPECT_EQ(layout.places().size(), 2);
}

TEST(Arena, ReusesThePlaceThatFitsBest) {
  ArenaLayout layout;
  const int large = layout.assign(vector_of(4096), nullptr, 0, 0);
  const int small = layout.assign(vector_of(16), nullptr, 0, 0);
  EXPECT_EQ(layout.assign(vector_of(10), nullptr, 1, 1), small);
  EXPECT_EQ(layout.assign(vector_of(4000), nullptr, 1, 1), large);
}

TEST(Placement, GivesTheNextBackendWhatTheFirstDeclinesAndKeepsTheReason) {
  const auto model = planned(
      "opaque", [](Builder& b) { return Values{exp(input(b, "x", {n()}))}; }, "exp");
  ASSERT_EQ(regions_of(*model), Texts{"cpu: exp"});
  EXPECT_TRUE(model->regions()[0].nodes[0].declined.starts_with("opaque: "));
}

TEST(Lowering, DecomposesACompositeOnlyForABackendThatLacksIt) {
  const auto body = [](Builder& b) { return Values{relu(input(b, "x", {n()}))}; };
  EXPECT_EQ(regions_of(*planned("cpu", body)), Texts{"cpu: relu"});
  EXPECT_EQ(regions_of(*planned("reference", body)), Texts{"reference: max"});
}

TEST(Lowering, TurnsAPartialWriteIntoALoggedWindowAndAStore) {
  const auto model = planned("cpu", [](Builder& b) {
    const Value x = input(b, "x", {});
    ref_set(state(b, "cache", {8}), x, {Range{.start = 2, .stop = 4}});
    return Values();
  });
  EXPECT_EQ(kinds_of(*model), (Kinds{kRefWindow, kRegion}));
  EXPECT_EQ(regions_of(*model), Texts{"cpu: store"});
}

TEST(Schedule, CutsAGroupOnlyWhereAnOutsiderNeedsOneOfItsValues) {
  const auto apart = planned(
      "opaque",
      [](Builder& b) {
        const Value x = input(b, "x", {n()}), first = -x, outsider = exp(x);
        return Values{abs(first), outsider};
      },
      "neg,abs");
  EXPECT_EQ(regions_of(*apart), (Texts{"opaque: exp", "cpu: neg abs"}));
  const auto between = planned(
      "opaque", [](Builder& b) { return Values{abs(exp(-input(b, "x", {n()})))}; }, "neg,abs");
  EXPECT_EQ(regions_of(*between), (Texts{"cpu: neg", "opaque: exp", "cpu: abs"}));
}

TEST(Schedule, MakesATransposeAViewUnlessItLeavesTheProgram) {
  const auto turned = [](Builder& b) { return transpose(input(b, "x", {n(), 3}), {1, 0}); };
  const auto read = planned("reference", [&](Builder& b) { return Values{-turned(b)}; });
  EXPECT_EQ(kinds_of(*read), (Kinds{kTranspose, kRegion}));
  const auto returned = planned("reference", [&](Builder& b) { return Values{turned(b)}; });
  EXPECT_EQ(kinds_of(*returned), Kinds{kRegion});
}

TEST(ExecutionPlan, TransfersOnlyAtTheBordersBetweenMemories) {
  const auto body = [](Builder& b) { return Values{abs(exp(-input(b, "x", {n()})))}; };
  EXPECT_EQ(kinds_of(*planned("cpu", body)), Kinds{kRegion});
  EXPECT_EQ(kinds_of(*planned("opaque", body, "exp")),
            (Kinds{kTransfer, kRegion, kTransfer, kRegion, kTransfer, kRegion}));
}

TEST(ExecutionPlan, BeginsAPhaseAfterASizeThatDependsOnData) {
  const auto fixed = planned("reference", [](Builder& b) { return Values{-input(b, "x", {n()})}; });
  EXPECT_EQ(fixed->plan().main.body.phases.size(), 1);
  const auto counted =
      planned("reference", [](Builder& b) { return Values{-nonzero(input(b, "x", {n()}))}; });
  EXPECT_EQ(counted->plan().main.body.phases.size(), 2);
}

TEST(ExecutionPlan, KeepsAChainInTwoPlacesAndItsResultOutOfTheArena) {
  const auto model = planned("reference", [](Builder& b) {
    Value x = input(b, "x", {n()});
    for (int i = 0; i < 6; ++i) x = sin(x);
    return Values{x};
  });
  const Phase& phase = model->plan().main.body.phases.at(0);
  EXPECT_EQ(phase.places.size(), 2);
  EXPECT_LT(phase.results.back().place, 0);
}

}  // namespace
}  // namespace tenon::runtime::tests
