#include "tenon/effects/ordering.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "effects/tests/expect_error.h"

namespace tenon::effects {
namespace {

using Steps = std::vector<size_t>;
constexpr Variable kX{0}, kY{1};

TEST(Ordering, LetsReadsCommuteBetweenWrites) {
  const std::vector<EffectSet> steps = {
      {write(kX)}, {read(kX)}, {read(kX), write(kY)}, {}, {write(kX), read(kY)}};
  const Ordering ordering(steps);
  EXPECT_EQ(ordering.predecessors(0), Steps{});
  EXPECT_EQ(ordering.predecessors(2), Steps{0});
  EXPECT_EQ(ordering.predecessors(3), Steps{});
  EXPECT_EQ(ordering.predecessors(4), (Steps{1, 2}));
  EXPECT_ERROR(ordering.predecessors(5), "there is no step 5");
}

TEST(Ordering, StaysLinearWhenManyAccumulationsFollowManyReads) {
  constexpr size_t kCount = 20000;
  Ordering ordering;
  for (size_t i = 0; i < kCount; ++i) ordering.add({read(kX)});
  for (size_t i = 0; i < kCount; ++i) ordering.add({accum(kX)});
  EXPECT_EQ(ordering.group_count(), 2);
  ASSERT_EQ(ordering.awaited_groups(2 * kCount - 1).size(), 1);
  EXPECT_EQ(ordering.members(ordering.awaited_groups(2 * kCount - 1)[0]).size(), kCount);
}

TEST(Ordering, RefusesAScheduleThatIsNotAPermutation) {
  const Ordering ordering(std::vector<EffectSet>(2));
  EXPECT_TRUE(ordering.allows(Steps{1, 0}));
  EXPECT_FALSE(ordering.allows(Steps{1}));
  EXPECT_FALSE(ordering.allows(Steps{1, 1}));
  EXPECT_FALSE(ordering.allows(Steps{0, 2}));
}

bool swaps_only_commuting_steps(const std::vector<EffectSet>& steps, const Steps& schedule) {
  for (size_t late = 0; late < schedule.size(); ++late) {
    for (size_t early = 0; early < late; ++early) {
      const size_t a = schedule[early], b = schedule[late];
      if (a > b && !commute(steps[a], steps[b])) return false;
    }
  }
  return true;
}

TEST(Ordering, AllowsExactlyTheSchedulesThatSwapCommutingSteps) {
  std::mt19937 random(1);
  const EffectKind* kinds[] = {&kRead, &kRead, &kAccum, &kAccum, &kWrite};
  for (int program = 0; program < 200; ++program) {
    std::vector<EffectSet> steps(5);
    for (EffectSet& step : steps) {
      for (int i = random() % 3; i > 0; --i) {
        step.insert({*kinds[random() % 5], Variable{random() % 2}});
      }
    }
    const Ordering ordering(steps);
    Steps schedule(steps.size());
    std::iota(schedule.begin(), schedule.end(), 0);
    do {
      ASSERT_EQ(ordering.allows(schedule), swaps_only_commuting_steps(steps, schedule)) << program;
    } while (std::next_permutation(schedule.begin(), schedule.end()));
  }
}

}  // namespace
}  // namespace tenon::effects
