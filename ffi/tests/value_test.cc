#include "tenon/ffi/value.h"

#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>

#include "ffi/tests/expect_error.h"
#include "tenon/ffi/containers.h"
#include "tenon/ffi/object.h"

namespace tenon::ffi {
namespace {

using testing::ElementsAre;

static_assert(sizeof(TenonValue) == 16 && sizeof(ValueView) == 16 && sizeof(Value) == 16);

TEST(DType, HasNumPyNamesThatReadBack) {
  const std::pair<DType, const char*> cases[] = {{boolean, "bool"},
                                                 {dtype_of<const long long>, "int64"},
                                                 {dtype_of<unsigned char>, "uint8"},
                                                 {bfloat16, "bfloat16"},
                                                 {{kDLInt, 4}, "int4"},
                                                 {{kDLComplex, 128}, "complex128"},
                                                 {{kDLFloat8_e4m3fn, 8}, "float8_e4m3fn"},
                                                 {{kDLFloat4_e2m1fn, 4}, "float4_e2m1fn"}};
  for (const auto& [dtype, name] : cases) {
    EXPECT_EQ(dtype.name(), name);
    EXPECT_EQ(DType::named(name), dtype);
  }
  EXPECT_FALSE(DType::named("float"));
  EXPECT_EQ(size_of({kDLInt, 4}), 1);
  EXPECT_EQ(size_of({kDLFloat, 32, 4}), 16);
}

TEST(Value, KeepsEachScalar) {
  enum class Mode : uint8_t { fast = 7 };
  float number = 0;
  EXPECT_TRUE(Value().is_none() && Value(nullptr).is_none());
  EXPECT_TRUE(Value(true).as<bool>());
  EXPECT_EQ(Value(INT64_MIN).as<int64_t>(), INT64_MIN);
  EXPECT_EQ(Value(0.1).as<double>(), 0.1);
  EXPECT_EQ(Value(-3).as<float>(), -3.f);
  EXPECT_EQ(Value(Mode::fast).as<Mode>(), Mode::fast);
  EXPECT_EQ(Value(bfloat16).as<DType>(), bfloat16);
  EXPECT_EQ(Value(DLDevice{kDLCUDA, 3}).as<DLDevice>().device_id, 3);
  EXPECT_EQ(Value(&number).as<const float*>(), &number);
  EXPECT_EQ(Value().as<std::optional<int>>(), std::nullopt);
  EXPECT_EQ(Value(std::optional(4)).as<std::optional<int>>(), 4);
}

TEST(Value, RefusesAnotherType) {
  const float number = 0;
  EXPECT_EQ(FAILURE(Value(1.0).as<int>()), "TypeError: the value must be int32, not float64");
  EXPECT_EQ(FAILURE(Value(1).as<bool>()), "TypeError: the value must be bool, not int64");
  EXPECT_EQ(FAILURE(Value(&number).as<float*>()),
            "TypeError: the value must be float32*, not const float32*");
  EXPECT_FALSE(Value(&number).is<const double*>());
  EXPECT_FALSE(Value("text").is<Bytes>());
}

template <class T>
void expect_exact_range() {
  using Limits = std::numeric_limits<T>;
  EXPECT_EQ(Value(uint64_t{Limits::max()}).as<T>(), Limits::max());
  EXPECT_EQ(Value(int64_t{Limits::min()}).as<T>(), Limits::min());
  if (!std::is_same_v<T, uint64_t>) {
    EXPECT_FALSE(Value(uint64_t{Limits::max()} + 1).is<T>());
  }
  if constexpr (!std::is_same_v<T, int64_t>) {
    EXPECT_FALSE(Value(int64_t{Limits::min()} - 1).is<T>());
  }
}

TEST(Value, NarrowsExactlyWithinEachIntegersRange) {
  expect_exact_range<int8_t>();
  expect_exact_range<int16_t>();
  expect_exact_range<int32_t>();
  expect_exact_range<int64_t>();
  expect_exact_range<uint8_t>();
  expect_exact_range<uint16_t>();
  expect_exact_range<uint32_t>();
  expect_exact_range<uint64_t>();
}

TEST(Value, NarrowsAFloatUnlessItWouldBecomeInfinite) {
  EXPECT_EQ(Value(3.4028235e38).as<float>(), std::numeric_limits<float>::max());
  EXPECT_TRUE(std::isinf(Value(HUGE_VAL).as<float>()));
  EXPECT_TRUE(std::isnan(Value(std::nan("")).as<float>()));
  EXPECT_EQ(FAILURE(Value(-1e39).as<float>()),
            "OverflowError: the value is -1e+39, which does not fit float32");
}

TEST(Value, CopiesTheTextThatAViewOnlyBorrows) {
  std::string text("a\0b", 3);
  const ValueView view = text;
  const Value owned = view;
  const Value bytes = std::as_bytes(std::span(text));
  text[0] = 'z';
  EXPECT_EQ(view.as<std::string_view>().data(), text.data());
  EXPECT_EQ(owned.as<std::string>(), std::string("a\0b", 3));
  EXPECT_THAT(bytes.as<std::vector<std::byte>>(),
              ElementsAre(std::byte{'a'}, std::byte{0}, std::byte{'b'}));
  EXPECT_EQ(Value(std::string_view()).as<std::string>(), "");
}

TEST(Value, SharesObjects) {
  const Tensor tensor = Tensor::zeros(int8, {1});
  Value first = tensor;
  Value second = first;
  EXPECT_EQ(tensor.use_count(), 3);
  first = std::move(second);
  EXPECT_EQ(tensor.use_count(), 2);
  first = 0;
  EXPECT_EQ(tensor.use_count(), 1);
}

TEST(Array, HoldsMixedItems) {
  const Array array = {1, "two", Array{3.0, 4.0}};
  EXPECT_EQ(array[1].as<std::string>(), "two");
  EXPECT_THAT(array[2].as<std::vector<float>>(), ElementsAre(3, 4));
  EXPECT_EQ(FAILURE(array[3]), "IndexError: index 3 is out of range for 3 values");
  EXPECT_EQ(FAILURE(Value(array).as<std::vector<int>>()),
            "TypeError: the item at index 1 must be int32, not string");
}

TEST(Array, RefusesToNestPastItsLimit) {
  Value nested;
  for (int depth = 0; depth < TENON_MAX_DEPTH; ++depth) nested = Array{nested};
  EXPECT_EQ(FAILURE(Array{nested}), "ValueError: arrays and maps nest at most 256 deep");
  EXPECT_EQ(FAILURE(Map{{0, nested}}), "ValueError: arrays and maps nest at most 256 deep");
}

TEST(Map, KeepsOrderAndFindsByValue) {
  const Map map = {{"b", 1}, {-1, 2}, {"a", 3}, {UINT64_MAX, 4}, {7u, 5}};
  std::vector<int> order;
  for (const auto& [key, value] : map) order.push_back(map.at(key).as<int>());
  EXPECT_THAT(order, ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(map.at(7).as<int>(), 5);
  EXPECT_FALSE(map.contains(1.5) || Map().contains("a"));
  EXPECT_EQ(FAILURE(map.at("c")), "KeyError: the map has no key \"c\"");
  EXPECT_EQ(FAILURE(Map{{1, 0}, {1u, 0}}), "ValueError: a map was given the same key twice");
  EXPECT_EQ(FAILURE(Map{{1, 0}, {0.5, 0}}),
            "TypeError: a map's keys must be integers, strings or bytes");
}

TEST(Containers, OfTheStandardLibraryCrossBothWays) {
  using Nested = std::map<std::string, std::vector<std::pair<int, bool>>>;
  const Nested nested = {{"x", {{1, true}, {2, false}}}, {"y", {}}};
  EXPECT_EQ(Value(nested).as<Nested>(), nested);
  EXPECT_EQ((Value(nested).as<std::unordered_map<std::string, Array>>().at("x").size()), 2);
  EXPECT_THAT(Value(std::vector{true, false}).as<std::vector<bool>>(), ElementsAre(true, false));
  EXPECT_EQ(Value(std::tuple(1)).as<std::tuple<int>>(), std::tuple(1));
  EXPECT_EQ(FAILURE(Value(Array{1, 2}).as<std::tuple<int>>()),
            "TypeError: the array must have 1 items, not 2");
}

struct Token {
  static constexpr char type_name[] = "test.Token";
  std::shared_ptr<int> life;
};

struct Other {
  static constexpr char type_name[] = "test.Other";
};

TEST(Object, IsSharedCheckedByNameAndDestroyedOnce) {
  const auto life = std::make_shared<int>();
  {
    const auto token = Object<Token>::make(life);
    const Value value = token;
    EXPECT_EQ(&value.as<Token>(), token.get());
    EXPECT_EQ(value.as<Object<Token>>().use_count(), 3);
    EXPECT_EQ(FAILURE(value.as<Other>()),
              "TypeError: the value must be test.Other, not test.Token");
    EXPECT_EQ(life.use_count(), 2);
  }
  EXPECT_EQ(life.use_count(), 1);
}

}  // namespace
}  // namespace tenon::ffi
