#include "tenon/abstract/dim.h"

#include <gtest/gtest.h>

namespace tenon::abstract {

void PrintTo(const Dim& dim, std::ostream* stream) { *stream << dim.str(); }

namespace {

const Dim b = Dim::symbol("b"), h = Dim::symbol("h"), p = Dim::symbol("p"), s = Dim::symbol("s");
const Dim i = Dim::integer("i");

TEST(Dim, PolynomialsAreCanonical) {
  EXPECT_EQ((p + s) - p, s);
  EXPECT_EQ((p + s) * (p - s), p * p - s * s);
  EXPECT_EQ((p + s).hash(), (s + p).hash());
  EXPECT_EQ((s - s).constant(), 0);
  EXPECT_EQ((s + 1 - 1).as_symbol(), "s");
}

TEST(Dim, DivisionCancels) {
  EXPECT_EQ(floor_div(b * s * 384, b * s), 384);
  EXPECT_EQ(floor_div(2 * h + 2, 2), h + 1);
  EXPECT_EQ(floor_div(b * (p + s) * 64, (p + s) * 8), b * 8);
  EXPECT_EQ(floor_div(b * s * 3, b * 2), floor_div(s * 3, 2));
  EXPECT_EQ(floor_div(floor_div(h + 1, 2) + 1, 2), floor_div(h + 3, 4));
  EXPECT_EQ(mod(4 * h + 7, 2), 1);
  EXPECT_EQ(mod(b * s, s), 0);
}

TEST(Dim, DivisionRoundsDownAsPythonDoes) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_div(7, -2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(mod(7, -2), -1);
}

TEST(Dim, MinAndMaxSimplifyByBounds) {
  EXPECT_EQ(min(s, INT64_MAX), s);
  EXPECT_EQ(min(p + s, INT64_MAX), p + s);
  EXPECT_EQ(max(s + INT64_MIN, 0), 0);
  EXPECT_EQ(max(s, 0), s);
  EXPECT_NE(max(i, 0), i);
  EXPECT_EQ(min(p, p + s), p);
  EXPECT_EQ(min(min(s, 512), 512), min(s, 512));
  EXPECT_EQ(min(floor_div(s + 1, 2), s), floor_div(s + 1, 2));
  EXPECT_EQ(max(min(p + s, 1024) - min(p, 1024), 0), min(p + s, 1024) - min(p, 1024));
}

TEST(Dim, AChainOfSlicesStaysFlat) {
  Dim length = s;
  for (int step = 0; step < 300; ++step) length = max(length - 1, 0);
  EXPECT_EQ(length, max(s - 300, 0));
}

TEST(Dim, BroadcastAllowsForASymbolThatIsOne) {
  EXPECT_EQ(broadcast(s, 1), s);
  EXPECT_EQ(broadcast(s, 4), 4);
  EXPECT_EQ(broadcast(broadcast(s, p), b), broadcast(p, broadcast(b, s)));
  EXPECT_EQ(broadcast(broadcast(s, p), s), broadcast(p, s));
  EXPECT_EQ(broadcast(s, min(s, 512)), s);
  EXPECT_EQ(broadcast(broadcast(s, p), min(broadcast(s, p), 512)), broadcast(s, p));
  EXPECT_EQ(broadcast(s, p).substitute({{"s", 1}, {"p", 0}}), 0);
  EXPECT_THROW(broadcast(2, 3), Error);
}

TEST(Dim, NothingIsProvedOfUnknown) {
  EXPECT_TRUE((Dim::unknown() + s).is_unknown());
  EXPECT_EQ(Dim::unknown(), Dim::unknown());
  EXPECT_FALSE(proves_equal(Dim::unknown(), Dim::unknown()));
  EXPECT_FALSE(proves_different(Dim::unknown(), 3));
  EXPECT_TRUE(proves_different(s + 1, s));
  EXPECT_FALSE(proves_different(s, p));
}

TEST(Dim, OverflowAndDivisionByZeroThrow) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(s * INT64_MAX * 2, Error);
  EXPECT_THROW(floor_div(INT64_MIN, -1), Error);
  EXPECT_THROW(floor_div(s, 0), Error);
  EXPECT_THROW(element_count({1 << 30, 1 << 30, 1 << 30}), Error);
  EXPECT_EQ(element_count({1 << 30, 1 << 30, 1 << 30, 0}), 0);
}

TEST(Dim, RefusesAnExpressionThatGrowsWithoutEnd) {
  const auto grow = [] {
    for (Dim dim = s;;) dim = mod(dim * b + 1, p) + floor_div(dim, h);
  };
  EXPECT_THROW(grow(), Error);
}

TEST(Dim, Prints) {
  EXPECT_EQ(floor_div(h + 1, 2).str(), "(h + 1) / 2");
  EXPECT_EQ((2 * floor_div(h, 2) - s * b + 1).str(), "-b*s + 2*(h / 2) + 1");
  EXPECT_EQ(str({min(512, s), Dim::unknown(), Dim::symbol("a b")}), "[min(s, 512), ?, \"a b\"]");
}

TEST(DimEvaluator, EvaluatesAndChecks) {
  const DimEvaluator evaluator({"b", "s"}, {b * s, 7, floor_div(b * s + 1, s)});
  std::vector<int64_t> storage(evaluator.storage_size());
  const auto results = evaluator.evaluate(std::vector<int64_t>{3, 5}, storage);
  EXPECT_EQ(std::vector(results.begin(), results.end()), (std::vector<int64_t>{15, 7, 3}));
  EXPECT_THROW(evaluator.evaluate(std::vector<int64_t>{3, 0}, storage), Error);
  EXPECT_THROW(evaluator.evaluate(std::vector<int64_t>{INT64_MAX, 2}, storage), Error);
  EXPECT_THROW(DimEvaluator({"b"}, {s}), Error);
}

}  // namespace
}  // namespace tenon::abstract
