#include "tenon/effects/effect.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <iostream>
#include <sstream>
#include <unordered_set>

#include "effects/tests/expect_error.h"

namespace tenon::effects {
namespace {

constexpr EffectKind kSend{.name = "Send"};
constexpr Variable kX{7}, kY{8}, kZ{9};

TEST(Effect, IsEqualByKindAndTarget) {
  static constexpr EffectKind kSendInAnotherLibrary{.name = "Send"};
  const std::unordered_set<Effect> distinct = {
      read(7), read(7),  write(7),   accum(7),
      read(8), read(kX), {kSend, 7}, {kSendInAnotherLibrary, 7}};
  EXPECT_EQ(distinct.size(), 6);
  EXPECT_NE(read(7), read(kX));
}

TEST(Effect, RefusesTheWrongSortOfTarget) {
  EXPECT_EQ(read(3).input(), 3);
  EXPECT_EQ(read(kX).variable(), kX);
  EXPECT_ERROR(read(kX).input(), "Read<%7> is on a variable");
  EXPECT_ERROR(read(3).variable(), "Read<3> is on an input");
}

TEST(Effect, CommutesOnlyWithItsOwnCommutingKindOrAnotherTarget) {
  EXPECT_TRUE(commute(read(0), read(0)));
  EXPECT_TRUE(commute(accum(0), accum(0)));
  EXPECT_TRUE(commute(write(0), write(1)));
  EXPECT_FALSE(commute(write(0), write(0)));
  EXPECT_FALSE(commute(read(0), accum(0)));
  EXPECT_FALSE(commute(Effect(kSend, 0), Effect(kSend, 0)));
}

TEST(EffectSet, IgnoresOrderAndRepeats) {
  const EffectSet a = {write(1), read(0), write(1)};
  const EffectSet b = EffectSet{write(1)} | EffectSet{read(0)};
  EXPECT_EQ(a, b);
  EXPECT_EQ(a.hash(), b.hash());
  EXPECT_EQ(a.size(), 2);
  EXPECT_TRUE(a.contains(read(0)));
  EXPECT_FALSE(a.contains(read(1)));
}

TEST(EffectSet, GivesTheEffectsOfEachInput) {
  const EffectSet effects = {read(0), read(2), accum(2), write(kX)};
  EXPECT_EQ(effects.by_input(3), (std::vector<EffectSet>{{read(0)}, {}, {read(2), accum(2)}}));
  EXPECT_EQ(effects.on(kX), EffectSet{write(kX)});
  EXPECT_FALSE(effects.on(0).mutates());
  EXPECT_TRUE(effects.on(2).mutates());
  EXPECT_ERROR(effects.by_input(2), "names an input that does not exist");
}

TEST(Renaming, CarriesEffectsThroughACallAndDropsLocals) {
  const Variable arguments[] = {kY, kZ, kX};
  const EffectSet body = to_variables({read(0), write(1), accum(2)}, arguments);
  EXPECT_EQ(body, (EffectSet{read(kY), write(kZ), accum(kX)}));
  const Variable parameters[] = {kX, kY};
  EXPECT_EQ(to_inputs(body, parameters), (EffectSet{accum(0), read(1)}));
}

TEST(Renaming, KeepsCapturesAndRefusesAMissingArgument) {
  EXPECT_EQ(to_variables({write(kZ)}, {}), EffectSet{write(kZ)});
  EXPECT_ERROR(to_variables({write(0)}, {}), "Write<0> names an input that does not exist");
}

TEST(Aliasing, IsRefusedOnlyForARefThatChanges) {
  const Variable twice[] = {kX, kX};
  EXPECT_NO_THROW(check_no_aliasing({read(0), read(1)}, twice));
  EXPECT_NO_THROW(check_no_aliasing({read(0), write(0)}, twice));
  EXPECT_ERROR(check_no_aliasing({read(0), write(1)}, twice), "as Write<1> and as Read<0>");
  EXPECT_ERROR(check_no_aliasing({write(0), read(kX)}, twice), "as Write<0> and as Read<%7>");
}

TEST(ControlFlow, AllowsOnlyTheKindsThatSaySo) {
  static constexpr EffectKind kCount{.name = "Count", .allowed_in_control_flow = true};
  EXPECT_NO_THROW(check_control_flow({read(0), write(1), accum(2), {kCount, 3}}, "while"));
  EXPECT_ERROR(check_control_flow({{kSend, 0}}, "while"), "Send<0> is not allowed inside while");
}

TEST(Printing, NamesKindAndTarget) {
  std::ostringstream text;
  text << EffectSet{write(kX), write(1), read(0)} << EffectSet{} << Effect(kSend, 2);
  EXPECT_EQ(text.str(), "{Read<0>, Write<1>, Write<%7>}{}Send<2>");
  EXPECT_EQ(to_string(write(1), Colour::kOn), "\x1b[31mWrite\x1b[0m<1>");
}

TEST(Printing, IsColouredOnATerminalUnlessTheUserDeclines) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0) GTEST_SKIP() << "no pseudo-terminal is available";
  const int original = dup(STDERR_FILENO);
  dup2(terminal, STDERR_FILENO);
  setenv("TERM", "xterm", 1);
  unsetenv("NO_COLOR");
  const Colour by_default = colour_for(std::cerr);
  setenv("NO_COLOR", "1", 1);
  const Colour declined = colour_for(std::cerr);
  dup2(original, STDERR_FILENO);
  close(original);
  close(terminal);
  EXPECT_EQ(by_default, Colour::kOn);
  EXPECT_EQ(declined, Colour::kOff);
}

}  // namespace
}  // namespace tenon::effects
