#include "tenon/ffi/native.h"

#include <limits>
#include <map>

#include "ffi/tests/expect_error.h"
#include "tenon/ffi/containers.h"

namespace tenon::ffi {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Function from(const char* library, std::string_view declaration) {
  return native_function(Library::open(library), declaration);
}

template <class T>
T identity(T value) {
  return value;
}

Function declare(std::string_view text) {
  return native_function(reinterpret_cast<void*>(identity<int>), text);
}

std::string signature_of(std::string_view text) { return declare(text).signature()->str(); }

TEST(Native, CallsLibm) {
  const Function cos = from("libm.so.6", "double cos(double x);");
  EXPECT_DOUBLE_EQ(cos(1).as<double>(), 0.5403023058681398);
  EXPECT_EQ(FAILURE(cos("1")), "TypeError: argument 1 of cos() must be float64, not string");

  int exponent = 0;
  EXPECT_EQ(from("libm.so.6", "float frexpf(float, int*)")(12, &exponent).as<float>(), 0.75);
  EXPECT_EQ(exponent, 4);

  const Function ldexpl = from("libm.so.6", "long double ldexpl(long double x, int exp)");
  EXPECT_EQ(ldexpl(1.5, 3).as<double>(), 12);
  EXPECT_THAT(FAILURE(ldexpl(1, 2000)), HasSubstr("does not fit float64"));
  EXPECT_EQ(FAILURE(from("libm.so.6", "void kos()")), "KeyError: libm.so.6 has no symbol kos");
}

TEST(Native, CallsSgemmOnTensorsAndPointers) {
  const Function sgemm = from("libblas.so.3", R"(
      typedef enum CBLAS_LAYOUT {CblasRowMajor=101, CblasColMajor=102} CBLAS_LAYOUT;
      typedef int32_t CBLAS_INT;
      void cblas_sgemm(CBLAS_LAYOUT layout, enum CBLAS_TRANSPOSE TransA,
                       const enum CBLAS_TRANSPOSE TransB, const CBLAS_INT M, const int N,
                       const int K, const float alpha, const float *A, const int lda,
                       const float *B, const int ldb, const float beta, float *C, const int ldc);)");
  const Tensor a({1.f, 2.f, 3.f, 4.f}, {2, 2});
  const float b[] = {5, 6, 7, 8};
  float c[4] = {};
  sgemm(101, 111, 111, 2, 2, 2, 1.0, a, 2, b, 2, 0.0, c, 2);
  EXPECT_THAT(c, ElementsAre(19, 22, 43, 50));
  EXPECT_EQ(FAILURE(sgemm(101, 111, 111, 2, 2, 2, 1.0, a, 2, b, 2, 0.0, b, 2)),
            "TypeError: argument 13 of cblas_sgemm() must be float32*, not const float32*");
}

TEST(Native, PassesAndReturnsStrings) {
  const Function strchr = from("libc.so.6", "const char *strchr(const char *s, int c)");
  EXPECT_EQ(strchr(std::string_view("tenons", 5), 'n').as<std::string>(), "non");
  EXPECT_TRUE(strchr("tenon", 'x').is_none());
}

template <class T>
void expect_round_trip(const std::string& name) {
  const Function same =
      native_function(reinterpret_cast<void*>(identity<T>), name + " same(" + name + ")");
  for (const T value : {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()}) {
    EXPECT_EQ(same(value).template as<T>(), value) << name;
  }
  EXPECT_EQ(same.signature(), Signature::of<T(T)>()) << name;
}

TEST(Native, CarriesTheExtremesOfEveryScalar) {
  expect_round_trip<bool>("_Bool");
  expect_round_trip<char>("char");
  expect_round_trip<signed char>("signed char");
  expect_round_trip<unsigned char>("unsigned char");
  expect_round_trip<short>("short int");
  expect_round_trip<unsigned short>("short unsigned");
  expect_round_trip<int>("signed");
  expect_round_trip<unsigned>("unsigned");
  expect_round_trip<long>("long");
  expect_round_trip<unsigned long long>("long unsigned long int");
  expect_round_trip<float>("float");
  expect_round_trip<double>("double");
}

TEST(Native, ReadsPrototypesAsHeadersAndManualsWriteThem) {
  const std::pair<const char*, const char*> cases[] = {
      {"void f(void)", "() -> none"},
      {"\xEF\xBB\xBF#include <math.h>\r\nint f(\r\n  int a,  // first\r\n /* b */ float b);\r\n",
       "(int32, float32) -> int32"},
      {"extern size_t f (const char *__restrict __s) __THROW __attribute_pure__ __nonnull ((1));",
       "(string or none) -> uint64"},
      {"[[deprecated]] void *f(void dest[restrict .n], const void src[restrict .n], size_t n);",
       "(void*, const void*, uint64) -> void*"},
      {"extern \"C\" char* f(float const* a, double* const b, bool m[2][3], const char** v)",
       "(const float32*, float64*, bool*, void*) -> int8*"},
      {"int f(FILE*, const struct stat* s, int (*compare)(const void*, const void*))",
       "(void*, const void*, void*) -> int32"},
      {"typedef float* Row; typedef struct { int a; } S; void f(const Row, S*)",
       "(float32*, void*) -> none"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(signature_of(text), expected) << text;
}

struct Point {
  float x, y;
};

struct Shape {
  char mark;
  Point corners[2];
  const char* name;
  double area;
};

Shape measured(Shape shape, Point (*moved)(Point, int8_t)) {
  shape.corners[1] = moved(shape.corners[1], -2);
  shape.area = shape.corners[1].x * shape.corners[1].y;
  return shape;
}

TEST(Native, PassesStructsByValueAlsoThroughCallbacks) {
  const Function measure = native_function(reinterpret_cast<void*>(measured), R"(
      typedef struct Point Point;
      struct Point { float x, y; };
      typedef struct { char mark; Point corners[2]; const char* name; double area; } Shape;
      Shape measured(Shape shape, Point (*moved)(Point, int8_t by));)");
  const auto moved = [](const Map& point, int by) {
    const auto at = Value(point).as<std::map<std::string, double>>();
    return Array{at.at("x") + by, at.at("y") * 2};
  };
  const Array corners{Array{0, 0}, Map{{"y", 4}, {"x", 5}}};
  const auto result =
      measure(Array{7, corners, "box", 0}, moved).as<std::map<std::string, Value>>();
  EXPECT_EQ(result.at("mark").as<int>(), 7);
  EXPECT_EQ(result.at("name").as<std::string>(), "box");
  EXPECT_EQ(result.at("area").as<double>(), 3 * 8);
  EXPECT_EQ(FAILURE(measure(Array{7, corners, 1, 0}, moved)),
            "TypeError: name of argument 1 of measured() must be string or none, not int64");
  EXPECT_THAT(FAILURE(measure(Array{7}, moved)), HasSubstr("an array of 4 values"));
}

TEST(Native, ACallbackMayBeAFunctionOrAPointerAndItsErrorComesOut) {
  const Function sort = from("libc.so.6", R"(typedef int (*Compare)(const int*, const int*);
                                             void qsort(void*, size_t, size_t, Compare))");
  int numbers[] = {2, -9, 4};
  sort(&numbers[0], 3, sizeof(int), [](const int* a, const int* b) { return *b - *a; });
  EXPECT_THAT(numbers, ElementsAre(4, 2, -9));
  const auto ascending = +[](const void* a, const void* b) {
    return *static_cast<const int*>(a) - *static_cast<const int*>(b);
  };
  sort(&numbers[0], 3, sizeof(int), reinterpret_cast<void*>(ascending));
  EXPECT_THAT(numbers, ElementsAre(-9, 2, 4));

  int calls = 0;
  const auto failing = [&](const int*, const int*) -> int {
    ++calls;
    throw Error("KeyError", "no order");
  };
  EXPECT_EQ(FAILURE(sort(&numbers[0], 3, sizeof(int), failing)), "KeyError: no order");
  EXPECT_EQ(calls, 1);
}

TEST(Native, SaysWhereADeclarationIsWrong) {
  EXPECT_EQ(FAILURE(declare("int f(int a,\n int b")),
            "ValueError: line 2, column 7 of the C declaration: expected ',' or ')', not the end");
  const std::pair<std::string, const char*> cases[] = {
      {"", "expected a type"},
      {"int (int)", "expected the function's name"},
      {"int f(blasint n)", "the type blasint is unknown; put its typedef"},
      {"_Float16 f(void)", "a _Float16 value cannot cross"},
      {"typedef int _Float16; _Float16 f(void)", "a _Float16 value cannot cross"},
      {"struct S { int a : 3; }; int f(struct S)", "a struct value cannot cross"},
      {"typedef int V[2]; struct S { V a; }; int f(struct S)", "a struct value cannot cross"},
      {"struct __attribute__((packed)) S { char a; int b; }; int f(struct S)", "no attribute"},
      {"int f(struct tm time)", "a struct value cannot cross"},
      {"double complex f(void)", "a complex value cannot cross"},
      {"int f(const char*, ...)", "'...' cannot be called"},
      {"int f(int, void)", "a parameter cannot be void"},
      {"unsigned double f()", "do not make a C type"},
      {"int f(); int g();", "expected the end, not 'int'"},
      {"int f(int a[" + std::string(100000, '('), "expected a closing bracket"}};
  for (const auto& entry : cases)
    EXPECT_THAT(FAILURE(declare(entry.first)), HasSubstr(entry.second));
}

}  // namespace
}  // namespace tenon::ffi
