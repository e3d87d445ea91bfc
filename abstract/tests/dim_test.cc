#include "tenon/abstract/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "abstract/tests/printers.h"
#include "tenon/abstract/constraints.h"

namespace tenon::abstract {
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

TEST(Constraints, AreProvedRefutedOrCheckedLater) {
  Constraints constraints;
  constraints.require_equal(p + s, s + p, "concat");
  EXPECT_TRUE(constraints.pending().empty());
  EXPECT_THROW(constraints.require_equal(s, s + 1, "matmul"), Error);
  EXPECT_THROW(constraints.broadcast({2}, {3}, "add"), Error);
  EXPECT_EQ(constraints.broadcast({b, 1, s}, {p, 4}, "add"), (Shape{b, p, 4}));
  constraints.require_equal(b, 2 * p, "matmul");
  EXPECT_NO_THROW(constraints.check({{"b", 6}, {"p", 3}, {"s", 1}}));
  EXPECT_NO_THROW(constraints.check({{"b", 6}, {"p", 3}, {"s", 4}}));
  EXPECT_THROW(constraints.check({{"b", 6}, {"p", 3}, {"s", 2}}), Error);
  EXPECT_THROW(constraints.check({{"b", 5}, {"p", 3}, {"s", 4}}), Error);
}

TEST(Constraints, SeeThatTwoValuesForOneSymbolClashAndNameBoth) {
  Constraints constraints;
  constraints.require_equal(s, 64, "first");
  const auto verdict = constraints.try_require(s, Relation::kEqual, 32, "second");
  EXPECT_EQ(verdict.kind, Constraints::Verdict::kClashes);
  EXPECT_EQ(verdict.explanation,
            "s and 32 must be equal\n  that clashes with first: s and 64 must be equal");
  EXPECT_THROW(constraints.require_equal(32, s, "second"), Error);
  EXPECT_EQ(constraints.try_require(64, Relation::kEqual, s, "again").kind,
            Constraints::Verdict::kRepeated);
  EXPECT_EQ(constraints.pending().size(), 1);
}

struct Requirement {
  Dim left;
  Relation relation;
  Dim right;
};

bool clash(const std::vector<Requirement>& requirements) {
  Constraints constraints;
  return std::ranges::any_of(requirements, [&](const Requirement& each) {
    return !constraints.try_require(each.left, each.relation, each.right, "").explanation.empty();
  });
}

TEST(Constraints, SeeClashesThroughOtherSymbolsBoundsAndBroadcastsInAnyOrder) {
  using enum Relation;
  const std::vector<std::vector<Requirement>> cases = {
      {{s, kEqual, p}, {p, kEqual, 64}, {s, kEqual, 32}},
      {{2 * s, kEqual, 64}, {s + p, kEqual, 10}},
      {{s, kEqual, 8}, {floor_div(s + 1, 2), kEqual, 5}},
      {{s * p, kEqual, 12}, {s, kEqual, 2}, {p, kEqual, 5}},
      {{s, kEqual, 64}, {s, kLessEqual, 32}},
      {{s + p, kLessEqual, 32}, {64, kLessEqual, s}},
      {{s, kLessEqual, p}, {p + 1, kLessEqual, s}},
      {{s, kEqual, 3}, {s, kBroadcasts, 4}},
  };
  for (const std::vector<Requirement>& each : cases) {
    std::vector<size_t> order(each.size());
    std::iota(order.begin(), order.end(), 0);
    do {
      std::vector<Requirement> ordered;
      for (const size_t i : order) ordered.push_back(each[i]);
      EXPECT_TRUE(clash(ordered)) << "case " << &each - cases.data() << " from " << order[0];
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST(Constraints, NeverSeeAClashAmongRelationsThatSomeValuesSatisfy) {
  std::mt19937 random(7);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  const auto draw = [&] {
    const Dim x = std::array{b, s, p}[below(3)], y = std::array{b, s, p}[below(3)];
    return std::array<Dim, 7>{below(9),     x, 2 * x + y, x - y, floor_div(x + 1, 2), x * y,
                              min(x, y + 1)}[below(7)];
  };
  for (int trial = 0; trial < 200; ++trial) {
    const std::map<std::string, Dim> values{{"b", below(5)}, {"s", below(5)}, {"p", below(5)}};
    Constraints constraints;
    for (int i = 0; i < 8; ++i) {
      const Dim left = draw(), drawn = draw();
      const auto relation = static_cast<Relation>(below(3));
      const Dim slack = relation == Relation::kLessEqual ? below(2) : 0;
      const Dim right = drawn + (left - drawn).substitute(values) + slack;
      ASSERT_NO_THROW(constraints.require(left, relation, right, "drawn"));
    }
    ASSERT_NO_THROW(constraints.check(values));
  }
}

// An expression beside its values at some points, worked out in floating point. NaN marks a point
// at which it is not defined.
constexpr size_t kPoints = 24;
struct Sample {
  Dim dim;
  std::array<double, kPoints> values;
};

class RandomExpressions : public testing::Test {
 protected:
  RandomExpressions() {
    for (const Dim& dim : {p, s, i}) {
      Sample& symbol = symbols_.emplace_back(Sample{dim, {}});
      for (double& value : symbol.values) value = pick(dim == i ? -6 : 0, pick(1, 9));
    }
  }

  int pick(int low, int high) { return low + random_() % (high - low + 1); }

  static double apply(int operation, double x, double y) {
    if (std::isnan(x + y)) return NAN;
    const double quotient = y == 0 ? NAN : std::floor(x / y);
    const double common = x < 0 || y < 0 ? NAN : x == 1 ? y : y == 1 || x == y ? x : NAN;
    return std::array{x + y,          x - y,          x * y, quotient, x - y * quotient,
                      std::min(x, y), std::max(x, y), common}[operation];
  }

  Sample sample(int depth) {
    if (depth == 0 && pick(0, 2) > 0) return symbols_[pick(0, 2)];
    Sample result{pick(-2, 6), {}};
    result.values.fill(*result.dim.constant());
    if (depth == 0) return result;
    constexpr Dim (*operations[])(const Dim&, const Dim&) = {operator+, operator-, operator*,
                                                             floor_div, mod,       min,
                                                             max,       broadcast};
    const Sample x = sample(depth - 1);
    const Sample y = sample(pick(0, depth - 1));
    const int operation = pick(0, 7);
    for (size_t k = 0; k < kPoints; ++k)
      result.values[k] = apply(operation, x.values[k], y.values[k]);
    if (std::all_of(result.values.begin(), result.values.end(),
                    [](double v) { return std::isnan(v); })) {
      return x;
    }
    result.dim = operations[operation](x.dim, y.dim);
    return result;
  }

  std::vector<int64_t> point(size_t k) const {
    std::vector<int64_t> values;
    for (const Sample& symbol : symbols_) values.push_back(symbol.values[k]);
    return values;
  }

 private:
  std::mt19937 random_{4};
  std::vector<Sample> symbols_;
};

TEST_F(RandomExpressions, SimplificationKeepsTheValue) {
  for (int trial = 0; trial < 5000; ++trial) {
    const Sample x = sample(pick(1, 4));
    const DimEvaluator evaluator({"p", "s", "i"}, {x.dim});
    std::vector<int64_t> storage(evaluator.storage_size());
    for (size_t k = 0; k < kPoints; ++k) {
      if (std::isnan(x.values[k])) continue;
      const std::vector<int64_t> at = point(k);
      ASSERT_EQ(evaluator.evaluate(at, storage)[0], x.values[k]) << x.dim.str();
      if (k > 2) continue;
      ASSERT_EQ(x.dim.substitute({{"p", at[0]}, {"s", at[1]}, {"i", at[2]}}).constant(),
                x.values[k]);
    }
  }
}

TEST_F(RandomExpressions, WhatIsProvedIsTrue) {
  int proofs = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    const Sample x = sample(pick(0, 3));
    const Sample y = sample(pick(0, 3));
    const bool is_ordered = proves_less_equal(x.dim, y.dim);
    const bool is_different = proves_different(x.dim, y.dim);
    proofs += is_ordered;
    for (size_t k = 0; k < kPoints; ++k) {
      ASSERT_FALSE(is_ordered && x.values[k] > y.values[k]) << x.dim.str() << " <= " << y.dim.str();
      ASSERT_FALSE(is_different && x.values[k] == y.values[k])
          << x.dim.str() << " != " << y.dim.str();
    }
  }
  EXPECT_GT(proofs, 1000);
}

TEST(Dim, DividesByTheGreatestIntegerWithoutOverflow) {
  const Dim length = Dim::symbol("length");
  const DimEvaluator evaluator(
      {"length"}, {floor_div(-length, INT64_MAX), floor_div(length + (INT64_MAX - 1), INT64_MAX),
                   floor_div(length, -INT64_MAX), mod(-length, INT64_MAX)});
  std::vector<int64_t> storage(evaluator.storage_size());
  const auto at = [&](int64_t value) {
    const std::span<const int64_t> results = evaluator.evaluate({&value, 1}, storage);
    return std::vector(results.begin(), results.end());
  };
  EXPECT_EQ(at(0), (std::vector<int64_t>{0, 0, 0, 0}));
  EXPECT_EQ(at(3), (std::vector<int64_t>{-1, 1, -1, INT64_MAX - 3}));
}

TEST(Dim, KnowsItsSizeAndWhetherADivisorMayBeZero) {
  const Dim rows = Dim::symbol("rows"), columns = Dim::symbol("columns");
  EXPECT_EQ(Dim(7).part_count(), 1);
  EXPECT_LT(rows.part_count(), (rows + columns).part_count());
  EXPECT_TRUE(max(floor_div(rows, columns) + 1, 4).may_divide_by_zero());
  EXPECT_TRUE(mod(rows, columns - 3).may_divide_by_zero());
  EXPECT_FALSE(floor_div(rows, max(columns, 1)).may_divide_by_zero());
}

}  // namespace
}  // namespace tenon::abstract
