#include <gtest/gtest.h>

#include "backends/planning/fusion.h"
#include "backends/planning/lifetimes.h"
#include "backends/planning/view.h"

namespace tenon::planning {
namespace {

using Role = Fusible::Role;
using Groups = std::vector<std::vector<int>>;

class WithSymbols : public testing::Test {
 protected:
  View dense(const Shape& shape) const {
    return {.dtype = ffi::float32, .buffer = 0, .shape = shape, .strides = dense_strides(shape)};
  }

  SizeTable sizes;
  const Size n = sizes.of(TenonDim{0, 0}), m = sizes.of(TenonDim{0, 1});
};
using Sizes = WithSymbols;
using Views = WithSymbols;
using Lifetimes = WithSymbols;

TEST_F(Sizes, ProductsAreEqualInAnyOrder) {
  EXPECT_EQ((n * 2) * (m * 3), m * n * 6);
  EXPECT_NE(n * n, n * m);
}

TEST_F(Sizes, ARepeatedFormulaAddsNoVariable) {
  const Size first = ceil_div(n + m, 3);
  const size_t count = sizes.count();
  EXPECT_EQ(ceil_div(m + n, 3), first);
  EXPECT_EQ(sizes.count(), count);
}

TEST_F(Sizes, WhatIsKnownIsFolded) {
  EXPECT_EQ(aligned(n * 8, 4), n * 8);
  EXPECT_EQ(n * 3 - n * 3, 0);
  EXPECT_EQ(max(n * 2, n * 5), n * 5);
  EXPECT_EQ(aligned(5, 4), 8);
}

TEST_F(Sizes, OverflowIsAnError) { EXPECT_THROW(n * (int64_t{1} << 62) * 2, ffi::Error); }

TEST_F(Views, ADenseTensorTakesAnyShape) {
  const std::optional<View> flat = reshaped(dense({n, m, 4}), {n * m, 2, 2});
  ASSERT_TRUE(flat);
  EXPECT_EQ(flat->strides, (Shape{4, 2, 1}));
}

TEST_F(Views, TransposedAxesCanBeSplitButNotJoined) {
  const View transposed = permuted(dense({n, 6}), {1, 0});
  EXPECT_FALSE(transposed.is_dense());
  EXPECT_EQ(memory_order(transposed), (Axes{1, 0}));
  EXPECT_EQ(reshaped(transposed, {2, 3, n}).value().strides, (Shape{3, 1, 6}));
  EXPECT_FALSE(reshaped(transposed, {n * 6}));
}

TEST_F(Views, ASliceMovesTheOffsetAndStretchesTheStride) {
  const View part = sliced(dense({n, 10}), 1, 7, 3, -2);
  EXPECT_EQ(part.offset, 7);
  EXPECT_EQ(part.strides, (Shape{10, -2}));
  EXPECT_FALSE(part.is_whole);
}

TEST_F(Views, ABroadcastStandsStillOnlyWhereItMust) {
  const View wide = broadcast(dense({1, m}), {3, n, m});
  EXPECT_EQ(wide.strides, (Shape{0, 0, 1}));
}

TEST_F(Lifetimes, ALongChainNeedsTwoSlots) {
  std::map<int, Size> temporaries;
  std::vector<Step> steps;
  for (int i = 0; i < 10; ++i) {
    temporaries[i] = n * (i + 1);
    steps.push_back({.buffers = {i - 1, i}});
  }
  EXPECT_EQ(assign_slots(temporaries, steps).bytes, (Shape{n * 9, n * 10}));
}

TEST_F(Lifetimes, WhatIsReadLaterKeepsItsSlot) {
  const std::vector<Step> steps = {{.buffers = {0}}, {.buffers = {1}}, {.buffers = {2, 0}}};
  const Slots slots = assign_slots({{0, n}, {1, n}, {2, n}, {3, n}}, steps);
  EXPECT_EQ(slots.holder, (std::map<int, int>{{0, 0}, {1, 1}, {2, 1}}));
}

TEST(Steps, ArePrinted) {
  EXPECT_EQ(describe({.kind = "chain", .nodes = {3, 4}, .buffers = {0, 7}}),
            "chain: nodes 3 4, buffers 0 7");
}

// Node i makes value i, and the last is an output. Inputs are counted from 100.
std::vector<Fusible> graph_of(const std::vector<std::pair<Role, std::vector<int>>>& given) {
  std::vector<Fusible> nodes;
  for (const auto& [role, operands] : given) {
    Fusible node{.role = role, .result = static_cast<int>(nodes.size())};
    const bool keeps_position = role == Role::kPointwise || role == Role::kCostly;
    for (const int value : operands) {
      node.operands.push_back({.value = value,
                               .keeps_position = keeps_position,
                               .reuse = role == Role::kFree ? Reuse::kBroadcast : Reuse::kOnce});
    }
    nodes.push_back(node);
  }
  nodes.back().is_output = true;
  return nodes;
}

const FusionRules kChains{.max_nodes = 4, .max_operands = 4, .stores_several = true};
const FusionRules kAnywhere{.max_nodes = 8, .max_operands = 8, .inlines_anywhere = true};

TEST(Fusion, PointwiseWorkIsTheEpilogueOfOneProduct) {
  const Fusion fusion = fuse(
      graph_of(
          {{Role::kProduct, {100, 101}}, {Role::kProduct, {100, 102}}, {Role::kPointwise, {0, 1}}}),
      kChains);
  EXPECT_EQ(fusion.groups(), (Groups{{0}, {}, {1, 2}}));
  EXPECT_EQ(fusion.product[2], 1);
}

TEST(Fusion, EachProductKeepsItsOwnBias) {
  const auto nodes = graph_of({{Role::kProduct, {100, 101}},
                               {Role::kPointwise, {0, 102}},
                               {Role::kProduct, {100, 103}},
                               {Role::kPointwise, {2, 104}},
                               {Role::kPointwise, {1, 3}}});
  EXPECT_EQ(fuse(nodes, kChains).root, (std::vector<int>{1, 1, 4, 4, 4}));
}

TEST(Fusion, AGateGoesWithItsOwnProduct) {
  const auto nodes = graph_of({{Role::kProduct, {100, 101}},
                               {Role::kProduct, {100, 102}},
                               {Role::kPointwise, {0}},
                               {Role::kPointwise, {2, 1}}});
  EXPECT_EQ(fuse(nodes, kChains).root, (std::vector<int>{2, 3, 2, 3}));
}

TEST(Fusion, AChainStoresWhatALaterStepNeeds) {
  const auto nodes =
      graph_of({{Role::kPointwise, {100}}, {Role::kPointwise, {0}}, {Role::kOpaque, {0, 1}}});
  const Fusion fusion = fuse(nodes, kChains);
  EXPECT_EQ(fusion.groups(), (Groups{{}, {0, 1}, {2}}));
  EXPECT_TRUE(fusion.is_stored[0]);
  EXPECT_TRUE(fuse(nodes, kAnywhere).is_root(0));
}

TEST(Fusion, AValueDoesNotWaitPastItsFirstReader) {
  const auto nodes =
      graph_of({{Role::kPointwise, {100}}, {Role::kOpaque, {0}}, {Role::kPointwise, {0, 1}}});
  EXPECT_TRUE(fuse(nodes, kChains).is_root(0));
}

TEST(Fusion, ALongChainIsCutAtTheLimit) {
  std::vector<std::pair<Role, std::vector<int>>> chain = {{Role::kPointwise, {100}}};
  for (int i = 0; i < 5; ++i) chain.push_back({Role::kPointwise, {i}});
  EXPECT_EQ(fuse(graph_of(chain), kChains).root, (std::vector<int>{1, 1, 5, 5, 5, 5}));
}

TEST(Fusion, OnlyCheapWorkIsRepeatedUnderABroadcast) {
  for (const Role role : {Role::kPointwise, Role::kCostly}) {
    const auto nodes = graph_of({{role, {100}}, {Role::kFree, {0}}, {Role::kOpaque, {1}}});
    EXPECT_EQ(fuse(nodes, kAnywhere).is_root(0), role == Role::kCostly);
  }
}

TEST(Fusion, ANodeThatMayNotWaitIsARoot) {
  FusionRules rules = kAnywhere;
  rules.may_delay = [](int, int) { return false; };
  EXPECT_TRUE(
      fuse(graph_of({{Role::kPointwise, {100}}, {Role::kPointwise, {0}}}), rules).is_root(0));
}

}  // namespace
}  // namespace tenon::planning
