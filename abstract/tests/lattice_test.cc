#include "tenon/abstract/lattice.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "abstract/tests/printers.h"
#include "tenon/abstract/function.h"
#include "tenon/abstract/kinds.h"

namespace tenon::abstract {
namespace {

constexpr int kKinds = static_cast<int>(Kind::kFunctionSet) + 1;

// Values from one `outline` seed mostly share their kinds and differ in details, so that their
// joins are seldom Anything.
class Generator {
 public:
  Generator(unsigned outline, unsigned details) : outline_(outline), details_(details) {}

  Value value(int depth = 3) {
    std::vector<Value> inner;
    for (int i = 0; i < 3; ++i) inner.push_back(depth > 0 ? value(depth - 1) : Value(tensor()));
    Value usual = of_kind(static_cast<Kind>(outline_() % kKinds), inner);
    return detail(8) == 0 ? of_kind(static_cast<Kind>(detail(kKinds)), inner) : usual;
  }

 private:
  int detail(int count) { return details_() % count; }
  std::string word() { return detail(5) == 0 ? "b" : "a"; }
  DType dtype() { return detail(8) == 0 ? float32 : int64; }
  Dim dim() { return Shape{2, 2, 2, 3, Dim::symbol("n"), Dim::unknown()}[detail(6)]; }

  Tensor tensor() {
    Tensor result = Tensor(dtype(), {dim()}).with_weak(detail(4) == 0);
    if (detail(8) == 0) result = result.with_named_axes({{word(), dim()}});
    return result.shape()[0] == 2 ? result.with_elements({dim(), dim()}) : result;
  }

  Value function(const std::vector<Value>& inner) {
    const Value callee = Function{Primitive{word()}};
    const Function choices[] = {{Primitive{word()}},
                                {Closure{"f", 1, {{word(), inner[0]}}}},
                                {Overloaded{word(), {{{inner[0]}, callee}}}},
                                {Partial{callee, {inner[0]}}},
                                {Transformed{word(), callee}},
                                {Signature{{inner[0]}, inner[1]}}};
    return choices[detail(6)];
  }

  Value of_kind(Kind kind, const std::vector<Value>& inner) {
    const std::vector<Value> some(inner.begin(), inner.begin() + (detail(3) ? 2 : detail(4)));
    const Scalar::Constant constants[] = {{}, dim(), true, 0.0, -0.0, std::nan("")};
    switch (kind) {
      case Kind::kNothing:
        return Nothing{};
      case Kind::kAnything:
        return Anything{};
      case Kind::kScalar:
        return Scalar{dtype(), constants[detail(6)], detail(2) == 0};
      case Kind::kText:
        return detail(3) ? Text{word()} : Text{};
      case Kind::kType:
        return detail(3) ? Type{dtype()} : Type{};
      case Kind::kTensor:
        return tensor();
      case Kind::kTuple:
        return Tuple{some};
      case Kind::kList:
        return detail(3) ? List::of(some) : List{inner[0]};
      case Kind::kDict:
        return Dict{{{word(), inner[0]}, {"z", inner[1]}}};
      case Kind::kObject:
        return Object{word(), {{"x", inner[0]}}, {{"m", function(inner)}}};
      case Kind::kSlice:
        return Slice{inner[0], inner[1], inner[2]};
      case Kind::kKeyword:
        return Keyword{word(), inner[0]};
      case Kind::kNone:
        return None{};
      case Kind::kUnassigned:
        return Unassigned{};
      case Kind::kEllipsis:
        return Ellipsis{};
      case Kind::kFault:
        return Fault{static_cast<Fault::Cause>(detail(2))};
      case Kind::kRefKey:
        return RefKey{detail(3) ? word() : ""};
      case Kind::kRef:
        return Ref{detail(2) ? Tensor(float32, {dim()}) : inner[0], word()};
      case Kind::kTagged:
        return Tagged{inner[0]};
      case Kind::kFunction:
        return function(inner);
      case Kind::kFunctionSet:
        return FunctionSet{{function(inner), function(inner)}};
    }
    return {};
  }

  std::minstd_rand outline_;
  std::minstd_rand details_;
};

Value random_value(unsigned trial, unsigned variant) {
  std::mt19937 seeds(trial);
  const unsigned outline = seeds();
  seeds.discard(variant);
  return Generator(outline, seeds()).value(trial % 3);
}

TEST(Lattice, JoinObeysTheLawsForEveryKind) {
  std::set<Kind> kinds;
  for (unsigned trial = 0; trial < 1500; ++trial) {
    const Value a = random_value(trial, 0), b = random_value(trial, 1), c = random_value(trial, 2);
    const Value both = join(a, b);
    kinds.insert(both.kind());
    ASSERT_EQ(join(a, a), a);
    ASSERT_EQ(both, join(b, a));
    ASSERT_EQ(both.hash(), join(b, a).hash());
    ASSERT_EQ(join(both, c), join(a, join(b, c)));
    ASSERT_TRUE(less_equal(a, both) && less_equal(b, both));
    ASSERT_TRUE(less_equal(Nothing{}, a) && less_equal(a, Anything{}));
    ASSERT_EQ(less_equal(a, b) && less_equal(b, a), a == b);
  }
  EXPECT_EQ(kinds.size(), kKinds);
}

TEST(Lattice, EqualValuesHashAlikeWhateverTheirOrigin) {
  for (unsigned trial = 0; trial < 500; ++trial) {
    const Value a = random_value(trial, 0), b = random_value(trial, 0).with_origin("input");
    ASSERT_EQ(a, b);
    ASSERT_EQ(a.hash(), b.hash());
    const Value other = random_value(trial, 1);
    ASSERT_EQ(a.hash() == other.hash(), a == other) << a.str() << " and " << other.str();
  }
}

TEST(Lattice, BroadeningRisesAndSettles) {
  for (unsigned trial = 0; trial < 1000; ++trial) {
    const Value a = random_value(trial, 0);
    ASSERT_TRUE(less_equal(a, broaden(a))) << a.str();
    ASSERT_TRUE(less_equal(broaden(a), broaden_shapes(a))) << a.str();
    ASSERT_EQ(broaden(broaden(a)), broaden(a));
    ASSERT_EQ(broaden_shapes(broaden_shapes(a)), broaden_shapes(a));
  }
}

TEST(Lattice, WideningCoversBothSidesAndChangesOnlySoOften) {
  for (unsigned trial = 0; trial < 60; ++trial) {
    Value state;
    int changes = 0;
    for (unsigned step = 0; step < 60; ++step) {
      const Value next = random_value(trial, step), widened = widen(state, next);
      ASSERT_TRUE(less_equal(join(state, next), widened));
      changes += widened != state;
      state = widened;
    }
    ASSERT_LT(changes, 30);
  }
}

TEST(Lattice, WideningEndsChainsThatJoinWouldFollowForEver) {
  Value nested, closures;
  for (uint64_t step = 0; step < 20; ++step) {
    nested = widen(nested, List{nested});
    closures = widen(closures, Tuple{{Function{Closure{"f", step}}}});
  }
  EXPECT_EQ(nested, Value(Anything{}));
  EXPECT_EQ(closures, Value(Tuple{{Anything{}}}));
}

TEST(Lattice, JoinKeepsWhatBothSidesShare) {
  const Tensor pair(int64, {2});
  EXPECT_EQ(join(Tensor(float32, {2, 3}), Tensor(float32, {2, 4})).str(), "f32[2, ?]");
  EXPECT_EQ(join(pair.with_elements({1, 2}), pair.with_elements({1, 3})).str(), "i64[2] = [1, ?]");
  EXPECT_EQ(join(List::of({pair}), List::of({pair, pair})).str(), "list<i64[2]>");
  EXPECT_EQ(join(Fault{Fault::Cause::kDeadCode}, pair), Value(pair));
  EXPECT_EQ(join(None{}, pair), Value(Anything{}));
}

TEST(Lattice, TheContentsOfARefNeverWiden) {
  const Value small = Ref{Tensor(float32, {2}), "a"};
  EXPECT_EQ(join(small, Ref{Tensor(float32, {2}), "b"}).str(), "ref<f32[2]>");
  EXPECT_EQ(join(small, Ref{Tensor(float32, {3}), "a"}), Value(Anything{}));
  EXPECT_EQ(broaden_shapes(small).str(), "ref<f32[2]>");
  EXPECT_FALSE(less_equal(small, Ref{Tensor(float32, {Dim::unknown()})}));
}

}  // namespace
}  // namespace tenon::abstract
