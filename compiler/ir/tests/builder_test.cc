// Applying operations: checks, sharing, folding and requirements.
#include "compiler/ir/tests/programs.h"

namespace tenon::compiler::tests {
namespace {

const Dim n = Dim::symbol("n");
const Dim m = Dim::symbol("m");

TEST(Builder, SharesARepeatedPureOperationOnlyWhenOptimising) {
  for (const bool optimise : {true, false}) {
    Builder builder({.optimise = optimise});
    const Value x = input(builder, "x", {n, n});
    EXPECT_EQ(exp(x) == exp(x), optimise);
    EXPECT_NE(cumsum(x, 0), cumsum(x, 1));
  }
}

TEST(Builder, SharesEveryResultOfARepeatedComposite) {
  Builder builder({});
  const Value x = input(builder, "x", {8});
  const Values first = top_k(x, 3, 0, true);
  ASSERT_EQ(first.size(), 2);
  EXPECT_EQ(first[1].tensor().str(), "i64[3]");
  EXPECT_EQ(top_k(x, 3, 0, true), first);
}

TEST(Builder, NeverSharesReadsOfARefAcrossAWrite) {
  Builder builder({});
  const Value x = input(builder, "x", {2}), ref = ref_new(x);
  const Value before = ref_get(ref);
  ref_set(ref, -x);
  EXPECT_NE(ref_get(ref), before);
  EXPECT_NE(ref_new(x), ref);
}

TEST(Builder, InternsSmallConstantsByTypeAndContents) {
  Builder builder({});
  EXPECT_EQ(size(builder, 7), size(builder, 7));
  EXPECT_NE(size(builder, 7), size(builder, 7, abstract::uint64));
  EXPECT_NE(size(builder, 7), sizes(builder, {7}));
  EXPECT_NE(scalar(builder, 0.0, abstract::float32), scalar(builder, -0.0, abstract::float32));
}

TEST(Builder, FoldsSmallConstantsThroughTheEvaluatorAndLeavesLargeOnes) {
  std::vector<std::string> asked;
  const auto evaluate = [&](std::string_view op, const std::vector<Constant>&, const Attributes&,
                            DType dtype, const Integers& shape) {
    asked.emplace_back(op);
    const std::vector<float> zeros(Constant{.shape = shape}.size());
    return Constant::copy_of(dtype, shape, zeros.data());
  };
  Builder builder({.evaluate = evaluate});
  const Value one = scalar(builder, 1, abstract::float32);
  EXPECT_TRUE(log(one).constant());
  EXPECT_FALSE(broadcast(one, {1000, 1000}).constant());
  EXPECT_FALSE(log(input(builder, "x", {})).constant());
  EXPECT_THAT(asked, ElementsAre("log"));
}

TEST(Builder, TurnsArithmeticOnSizesIntoExpressions) {
  Builder builder({});
  input(builder, "x", {n, m});
  const Value area = size(builder, n) * size(builder, m) + 1;
  EXPECT_THAT(as_sizes(area), ElementsAre(n * m + 1));
  EXPECT_THAT(operations_in(finish(builder, {area})), ElementsAre("sizes"));
}

TEST(Builder, GivesASizeThatDependsOnDataASymbolOfItsOwn) {
  Builder builder({});
  const Value found = nonzero(input(builder, "x", {n}, abstract::boolean));
  ASSERT_TRUE(found.dim(0).as_symbol());
  EXPECT_THAT(found.producer()->binds, ElementsAre(*found.dim(0).as_symbol()));
}

TEST(Builder, ProvesRefutesOrRecordsARequirementOnce) {
  Builder builder({});
  input(builder, "x", {n, m});
  builder.require(n, Relation::kLessEqual, n + 1, "proved");
  builder.require(1, Relation::kBroadcasts, m, "proved");
  builder.require(n, Relation::kEqual, m, "open");
  builder.require(n, Relation::kEqual, m, "open again");
  EXPECT_REFUSED(builder.require(n + 1, Relation::kEqual, n, "never"),
                 "never; n + 1 and n must be equal");
  EXPECT_THAT(operations_in(finish(builder, {})), ElementsAre("require"));
}

TEST(Builder, AFaultNamesTheOperationItsLabelAndItsOperands) {
  Builder builder({});
  const Value x = input(builder, "hidden", {n, 3});
  builder.set_label("activation");
  const Value y = tanh(x);
  builder.set_label("head");
  EXPECT_REFUSED(matmul(x, transpose(concat({y, y}, 1), {1, 0})),
                 "matmul \"head\": cannot contract");
  EXPECT_REFUSED(y + convert(x, abstract::int32), "from tanh \"activation\"");
  EXPECT_REFUSED(~x, "from input \"hidden\"");
}

TEST(Builder, HoldsAnApplicationToItsOperationsWord) {
  Builder builder({});
  const Value x = input(builder, "x", {n});
  EXPECT_REFUSED(builder.apply(kAdd, {x}), "takes the operands (a b), but was given 1");
  EXPECT_REFUSED(builder.apply(kCumsum, {x}), "the attribute axis is missing");
  EXPECT_REFUSED(builder.apply(kCumsum, {x}, {{"axis", n}}), "must be a constant");
  EXPECT_REFUSED(builder.apply(kCumsum, {x}, {{"axis", 0.5}}), "must be an integer");
  EXPECT_REFUSED(builder.apply(kExp, {x}, {{"axis", Dim(0)}}), "takes only the attributes");
  EXPECT_REFUSED(iota(builder, m), "the size m is not known here");
}

TEST(Builder, RefusesAValueOfAnotherProgramAndARankAboveTheLimit) {
  Builder builder({}), other({});
  const Value x = input(builder, "x", {1});
  EXPECT_REFUSED(x + input(other, "y", {1}), "belongs to another program");
  EXPECT_REFUSED(reshape(x, Shape(kMaxRank + 1, 1)), "above the limit");
}

TEST(Constant, WrapsIntegersIntoTheirDtype) {
  EXPECT_THAT(Constant::of_integers(abstract::int8, {3}, {127, 128, -129}).integers(),
              ElementsAre(127, -128, 127));
  EXPECT_THAT(Constant::of_integers(abstract::uint4, {2}, {17, -1}).integers(), ElementsAre(1, 15));
  EXPECT_THAT(Constant::of_integers(abstract::int64, {2, 0}, {}).bytes(), IsEmpty());
}

}  // namespace
}  // namespace tenon::compiler::tests
