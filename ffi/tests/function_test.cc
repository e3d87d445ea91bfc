#include "tenon/ffi/function.h"

#include <atomic>
#include <thread>

#include "ffi/tests/expect_error.h"
#include "tenon/ffi/containers.h"
#include "tenon/ffi/raw_call.h"
#include "tenon/ffi/registry.h"
#include "tenon/ffi/typed_function.h"

namespace tenon::ffi {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void saxpy(float* y, const float* x, float a, int n) noexcept {
  for (int i = 0; i < n; ++i) y[i] += a * x[i];
}

class Saxpy : public testing::Test {
 protected:
  const Function function{"saxpy", saxpy};
  float x[2] = {1, 2}, y[2] = {10, 20};
};

TEST_F(Saxpy, DeclaresItsSignature) {
  EXPECT_EQ(function.name(), "saxpy");
  EXPECT_EQ(function.signature()->str(), "(float32*, const float32*, float32, int32) -> none");
  EXPECT_EQ(function.signature(), Signature::of<void(float*, const float*, float, int)>());
}

TEST_F(Saxpy, TakesOrdinaryArgumentsOrAList) {
  EXPECT_TRUE(function(y, x, 2, 2).is_none());
  function.apply(std::vector<Value>{y, Tensor({1.f, 1.f}, {2}), 0.5, 2});
  EXPECT_THAT(y, ElementsAre(12.5, 24.5));
}

TEST_F(Saxpy, TakesPayloadsAndTags) {
  const TenonPayload values[] = {{.pointer = y}, {.pointer = x}, {.float64 = 3}, {.int64 = 2}};
  const int32_t tags[] = {TENON_POINTER, TENON_CONST_POINTER, TENON_FLOAT, TENON_INT};
  call_with_tags(function, values, tags, 4);
  EXPECT_THAT(y, ElementsAre(13, 26));
  EXPECT_EQ(try_call_with_tags(function, values, tags, 1).error().message(),
            "saxpy() takes 4 arguments, but 1 was given");
}

TEST_F(Saxpy, TakesAddressesOfArguments) {
  float *out = y, *in = x, a = 4;
  int n = 2;
  void* const arguments[] = {&out, &in, &a, &n};
  call_indirect(function, nullptr, arguments);
  EXPECT_THAT(y, ElementsAre(14, 28));
}

TEST_F(Saxpy, NamesWhatIsWrongWithACall) {
  EXPECT_EQ(FAILURE(function(y, x, 2)), "TypeError: saxpy() takes 4 arguments, but 3 were given");
  EXPECT_EQ(FAILURE(function(1, x, 2, 2)),
            "TypeError: argument 1 of saxpy() must be float32*, not int64");
  EXPECT_EQ(function.try_call(y, x, "2", 2).error().message(),
            "argument 3 of saxpy() must be float32, not string");
  EXPECT_THAT(y, ElementsAre(10, 20));
}

TEST_F(Saxpy, ReportsAnEndMarkerThatDoesNotFit32Bits) {
  EXPECT_EQ(
      FAILURE(function(y, x, 2, INT64_MAX)),
      "OverflowError: argument 4 of saxpy() is 9223372036854775807, which does not fit int32");
}

TEST(Function, ReturnsTheLargestSizeExactlyOrNotAtAll) {
  const Value largest = Function("largest", [] { return SIZE_MAX; })();
  EXPECT_EQ(largest.as<size_t>(), SIZE_MAX);
  EXPECT_EQ(FAILURE(largest.as<int64_t>()),
            "OverflowError: the value is 18446744073709551615, which does not fit int64");
}

TEST(Function, WritesAnIndirectResultAtItsDeclaredWidth) {
  const char* text = "four";
  void* const arguments[] = {&text};
  int16_t sizes[2] = {-1, -1};
  call_indirect({"size", [](std::string_view s) -> int16_t { return s.size(); }}, sizes, arguments);
  EXPECT_THAT(sizes, ElementsAre(4, -1));

  TenonValue twice;
  call_indirect({"twice", [](const std::string& s) { return s + s; }}, &twice, arguments);
  EXPECT_EQ(Value::adopt(twice).as<std::string>(), "fourfour");
  EXPECT_EQ(try_call_indirect({"raw", [](Arguments) {}}, nullptr, arguments).error().message(),
            "raw() declares no signature, so its arguments cannot be read");
}

TEST(Function, TurnsItsArgumentsIntoAnArrayThatOutlivesThem) {
  const Function list("list", [](Arguments arguments) { return Array(arguments); });
  const Array array = list(1, std::string(40, 'x'), TensorView(Tensor({5}, {1}))).as<Array>();
  EXPECT_FALSE(list.signature());
  EXPECT_EQ(array[1].as<std::string>(), std::string(40, 'x'));
  EXPECT_EQ(array[2].as<Tensor>().values<int>()[0], 5);
  EXPECT_EQ(list.apply(array.items()).as<Array>().size(), 3);
}

TEST(Function, OwnsAResultThatPointsIntoAnArgument) {
  const Function tail("tail", [](const std::string& s) { return std::string_view(s).substr(38); });
  const Function skip("skip", [](const char* text) { return text + 1; });
  EXPECT_EQ(tail(std::string(40, 'x')).as<std::string>(), "xx");
  EXPECT_EQ(skip(std::string_view("abcdef", 3)).as<std::string>(), "bc");
}

TEST(Function, NamesTheArgumentThatHoldsABadItem) {
  const Function count("count", [](int, const std::vector<uint8_t>& v) { return v.size(); });
  EXPECT_EQ(FAILURE(count(0, std::vector{1, 256})),
            "OverflowError: the item at index 1 is 256, which does not fit uint8\n"
            "  in argument 2 of count()");
}

TEST(Function, ChecksASignatureDeclaredAtRunTime) {
  const Function first("first", Signature{type_of<int8_t>, {Type(), type_of<bool>}},
                       [](Arguments arguments) { return arguments[0]; });
  EXPECT_EQ(first(5, true).as<int>(), 5);
  EXPECT_EQ(FAILURE(first(5, 1)), "TypeError: argument 2 of first() must be bool, not int64");
  EXPECT_EQ(FAILURE(first("5", true)), "TypeError: the result of first() must be int8, not string");
}

TEST(Function, TakesANumberThatIsDeclaredWithoutAWidthAs64Bits) {
  EXPECT_EQ(Type(TENON_INT), type_of<int64_t>);
  EXPECT_EQ(Type(TENON_FLOAT), type_of<double>);
  EXPECT_TRUE(Type(TENON_UINT).accepts(Value(UINT64_MAX).raw()));
}

TEST(Function, KeepsAClosureUntilItsLastCopyDies) {
  const auto life = std::make_shared<int>();
  Function next("next", [life, count = std::make_unique<int>()]() mutable { return ++*count; });
  Value copy = next;
  next();
  next = {};
  EXPECT_EQ(copy.as<Function>()().as<int>(), 2);
  copy = {};
  EXPECT_EQ(life.use_count(), 1);
  EXPECT_EQ(FAILURE(next()), "ValueError: a null function was called");
}

TEST(Function, TakesAndReturnsCallbacks) {
  const Function twice("twice", [](std::function<int(int)> f) {
    return Function("composed", [f](int x) { return f(f(x)); });
  });
  EXPECT_EQ(twice([](int x) { return x * 3; }).as<Function>()(2).as<int>(), 18);
  EXPECT_THAT(FAILURE(twice([](std::string) {})), HasSubstr("in argument 1 of twice()"));
}

TEST(Function, ReportsACalleeThatFailsWithoutAnError) {
  const auto silent = [](void*, const TenonValue*, int32_t, TenonValue*) { return 7; };
  EXPECT_EQ(FAILURE(Function::from_c("silent", silent)()),
            "RuntimeError: a call failed without an error");
}

TEST(Function, ReturnsAnErrorAsAValueWithoutFailing) {
  const Result<> result = Function("make", [] { return Error("Kind", "text"); }).try_call();
  ASSERT_TRUE(result.ok());
  EXPECT_EQ(result.value().as<Error>().kind(), "Kind");
}

TEST(Function, GivesATriedCallAKindForEachException) {
  const auto kind = [](auto exception) {
    return std::string(Function("f", [&] { throw exception; }).try_call().error().kind());
  };
  EXPECT_EQ(kind(std::bad_alloc()), "MemoryError");
  EXPECT_EQ(kind(std::invalid_argument("")), "ValueError");
  EXPECT_EQ(kind(std::out_of_range("")), "IndexError");
  EXPECT_EQ(kind(42), "RuntimeError");
}

TEST(TypedFunction, ChecksTheSignatureWhenItIsMade) {
  const Function add("add", [](int64_t a, int64_t b) { return a + b; });
  const TypedFunction<int(int, int)> narrow = add;
  EXPECT_EQ(narrow(2, 3), 5);
  EXPECT_EQ(narrow.try_call(INT32_MAX, 1).error().message(),
            "the result of add() is 2147483648, which does not fit int32");
  EXPECT_TRUE(TypedFunction<void(Value, uint8_t)>(add).try_call(1, 2).ok());
  EXPECT_EQ(FAILURE(TypedFunction<int(double, int)>(add)),
            "TypeError: add(int64, int64) -> int64 cannot be called as (float64, int32) -> int32");
  EXPECT_NE(FAILURE(TypedFunction<int(int)>(add)), "no error");
  EXPECT_NE(FAILURE(TypedFunction<std::string(int, int)>(add)), "no error");
}

TEST(Registry, FindsReplacesAndRemovesByName) {
  Registry registry;
  registry.add("one", [] { return 1; });
  registry.add(Function("saxpy", saxpy));
  EXPECT_EQ(FAILURE(registry.add("one", [] {})),
            "ValueError: a function named \"one\" is already registered");
  EXPECT_EQ(FAILURE(registry["two"]),
            "KeyError: there is no function named \"two\"; the names are one, saxpy");
  const Function old = registry.replace("one", {"one", [] { return 11; }});
  EXPECT_EQ(old().as<int>() + registry["one"]().as<int>(), 12);
  EXPECT_TRUE(registry.remove("one"));
  EXPECT_FALSE(registry.find("one"));
  EXPECT_THAT(registry.names(), ElementsAre("saxpy"));
}

TEST(Registry, IsSharedByThreads) {
  Registry registry;
  std::atomic<int> calls = 0;
  const auto work = [&] {
    for (int i = 0; i < 500; ++i) {
      registry.replace("count", {"count", [&] { ++calls; }});
      registry["count"]();
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(calls, 1000);
}

}  // namespace
}  // namespace tenon::ffi
