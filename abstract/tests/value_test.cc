#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <unordered_map>

#include "abstract/tests/printers.h"
#include "tenon/abstract/axes.h"
#include "tenon/abstract/function.h"
#include "tenon/abstract/kinds.h"
#include "tenon/abstract/lattice.h"
#include "tenon/abstract/promotion.h"
#include "tenon/abstract/queries.h"

namespace tenon::abstract {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const Dim batch = Dim::symbol("batch");
const Tensor matrix(float32, {batch, 3});

TEST(DType, NamesParseBack) {
  for (const DType dtype : all_dtypes()) EXPECT_EQ(parse_dtype(name(dtype)), dtype);
  EXPECT_EQ(parse_dtype("float"), std::nullopt);
  EXPECT_EQ(size_of(int4), 1);
  EXPECT_EQ(size_of(bfloat16), 2);
}

TEST(Tensor, TracksOnlySmallIntegerElements) {
  EXPECT_EQ(Tensor(int64, {2}).with_elements({batch, 3}).elements(), (Shape{batch, 3}));
  EXPECT_FALSE(Tensor(float32, {1}).with_elements({1}).elements());
  EXPECT_FALSE(Tensor(int64, {65}).with_elements(Shape(65)).elements());
  EXPECT_THROW(Tensor(int64, {2}).with_elements({1}), Error);
  EXPECT_THROW(Tensor(int64, {-1}), Error);
}

TEST(Value, SaysWhereItCameFromWhenItIsTheWrongKind) {
  const Value input = Value(matrix).with_origin("input \"x\"");
  EXPECT_THAT([&] { input.as<Tuple>(); },
              ThrowsMessage<Error>(HasSubstr("tuple, and got f32[batch, 3] from input \"x\"")));
}

TEST(Value, Prints) {
  const Value value =
      Tuple{{Dict{{{"w", Ref{matrix}}}}, Keyword{"rate", Scalar{float32, 1.0, true}},
             Function{Transformed{"grad", Function{Closure{"loss"}}}}}};
  EXPECT_EQ(value.str(), "({w: ref<f32[batch, 3]>}, rate=weak f32 = 1.0, grad(fn loss))");
}

TEST(Value, RefusesEndlessNesting) {
  const auto nest = [](size_t copies) {
    for (Value value;;) value = Tuple{std::vector(copies, value)};
  };
  EXPECT_THROW(nest(1), Error);
  EXPECT_THROW(nest(2), Error);
}

TEST(Value, ArgumentListsAreCacheKeysThatSeeSizes) {
  std::unordered_map<Arguments, int, ArgumentsHash> cache;
  cache[{Tensor(float32, {2, 3})}] = 1;
  cache[{Tensor(float32, {3, 2})}] = 2;
  EXPECT_EQ(cache.at({Tensor(float32, {2, 3})}), 1);
  EXPECT_NE(ArgumentsHash()({Tensor(float32, {2, 3})}), ArgumentsHash()({Tensor(float32, {3, 2})}));
}

TEST(Queries, SeeThroughRefs) {
  EXPECT_EQ(shape_of(Ref{matrix}), matrix.shape());
  EXPECT_EQ(dtype_of(Tagged{Scalar{int32}}), int32);
  EXPECT_EQ(type_of(Tuple{{Ref{matrix, "w"}, Scalar{int64, Dim(3)}}}).str(),
            "(ref<f32[?, ?]>, i64)");
  EXPECT_THAT([] { shape_of(Ref{None{}}); }, ThrowsMessage<Error>(HasSubstr("holds no tensor")));
}

TEST(Queries, AConstantHasNoUnknownPart) {
  EXPECT_TRUE(is_constant(Tuple{{Scalar{int64, Dim(3)}, None{}, Type{int8}}}));
  EXPECT_FALSE(is_constant(Tuple{{Scalar{int64, batch}}}));
  EXPECT_FALSE(is_constant(List{None{}}));
  EXPECT_FALSE(is_constant(Ref{Scalar{int64, Dim(3)}}));
}

TEST(Functions, ASetHasNoUniqueMember) {
  const Value sine = Function{Primitive{"sin"}}, cosine = Function{Primitive{"cos"}};
  std::string names;
  for_each_function(join(sine, cosine), [&](const Function& function) {
    names += std::get<Primitive>(function.form).name;
  });
  EXPECT_EQ(names, "sincos");
  EXPECT_EQ(Value(unique_function(FunctionSet{{sine, sine}})), sine);
  EXPECT_THAT([&] { unique_function(join(sine, cosine)); },
              ThrowsMessage<Error>(HasSubstr("one of {sin, cos}")));
}

TEST(Functions, ArgumentsChooseAnOverload) {
  const Value on_matrix = Function{Primitive{"matmul"}}, on_scalar = Function{Primitive{"mul"}};
  const Overloaded times{"times", {{{type_of(matrix)}, on_matrix}, {{Scalar{int64}}, on_scalar}}};
  EXPECT_EQ(times.select({matrix}), on_matrix);
  EXPECT_EQ(times.select({Scalar{int64, Dim(2)}}), on_scalar);
  EXPECT_THAT([&] { times.select({None{}}); }, ThrowsMessage<Error>(HasSubstr("it takes (i64,)")));
}

TEST(Promotion, FollowsTheDocumentedOrder) {
  EXPECT_EQ(promote({uint8}, {int8}), Promoted{int16});
  EXPECT_EQ(promote({uint64}, {int8}), (Promoted{float64, true}));
  EXPECT_EQ(promote({float16}, {bfloat16}), Promoted{float32});
  EXPECT_EQ(promote({int64}, {float16}), Promoted{float16});
  EXPECT_EQ(promote({float64, true}, {float16}), Promoted{float16});
  EXPECT_EQ(promote(Scalar{int64, Dim(1), true}, Ref{Tensor(uint8, {})}), Promoted{uint8});
  EXPECT_THROW(promote({float8_e5m2}, {float32}), Error);
  EXPECT_TRUE(is_weak(with_weak(Ref{matrix}, true)));
}

TEST(Promotion, IsCommutativeAndAssociative) {
  std::vector<Promoted> types = {{int64, true}, {float64, true}};
  for (const DType dtype : all_dtypes()) {
    if (dtype.bits >= (is_floating(dtype) ? 16 : 8)) types.push_back({dtype});
  }
  for (const Promoted a : types) {
    for (const Promoted b : types) {
      ASSERT_EQ(promote(a, b), promote(b, a));
      for (const Promoted c : types)
        ASSERT_EQ(promote(promote(a, b), c), promote(a, promote(b, c)));
    }
  }
}

TEST(Axes, UnmappingUndoesMappingThroughRefs) {
  const Value state = Tuple{{Ref{matrix}, None{}}};
  const Value mapped = map_axis(state, 0, "example");
  EXPECT_EQ(mapped.str(), "(ref<f32[3]{example: batch}>, none)");
  EXPECT_EQ(named_axes(mapped).at("example"), batch);
  EXPECT_EQ(unmap_axis(mapped, -2, batch, "example"), state);
  EXPECT_THROW(map_axis(state, 2), Error);
  EXPECT_THROW(map_axis(mapped, 0, "example"), Error);
  EXPECT_THROW(unmap_axis(mapped, 0, batch + 1, "example"), Error);
}

TEST(Axes, OnlyFloatsHaveTangents) {
  EXPECT_EQ(tangent_space(Tuple{{Ref{matrix}, Scalar{float64, 2.0}, Tensor(int64, {2})}}).str(),
            "(ref<f32[batch, 3]>, f64, none)");
}

}  // namespace
}  // namespace tenon::abstract
