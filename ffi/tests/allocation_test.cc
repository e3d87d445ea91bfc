// Counts by replacing malloc, which operator new and the modules also go through. That rules out
// the sanitizers, so this is a program of its own.
#include <gtest/gtest.h>

#include "tenon/ffi/module.h"
#include "tenon/ffi/native.h"
#include "tenon/ffi/raw_call.h"
#include "tenon/ffi/typed_function.h"

namespace {
size_t allocations = 0;
}

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}
}

namespace tenon::ffi {
namespace {

template <class Body>
size_t allocations_in(Body body) {
  const size_t before = allocations;
  body();
  return allocations - before;
}

TEST(Allocations, AreCountedInModulesToo) {
  const Function greet = Module::load("ffi/tests/libgcc_cxx_module.so")["greet"];
  EXPECT_EQ(allocations_in([&] { greet("you"); }), 1);
  EXPECT_EQ(allocations_in([] { std::string(100, 'x'); }), 1);
}

TEST(Allocations, DoNotHappenInCallsWithScalarsTensorsOrBorrowedStrings) {
  const Function add = Module::load("ffi/tests/libgcc_cxx_module.so")["add"];
  const TypedFunction<int(int, int)> typed = add;
  const Function cos = native_function(Library::open("libm.so.6"), "double cos(double)");
  const Function pick("pick",
                      [](Tensor a, TensorView, const float*, std::string_view) { return a; });
  const Tensor tensor = Tensor::zeros(float32, {2});
  const TenonPayload payloads[] = {{.int64 = 1}, {.int64 = 2}};
  const int32_t tags[] = {TENON_INT, TENON_INT};
  int64_t number = 1;
  void* const addresses[] = {&number, &number};

  const auto calls = [&] {
    add(1, 2);
    typed(1, 2);
    cos(0.5);
    (void)add.try_call(1, 2);
    call_with_tags(add, payloads, tags, 2);
    call_indirect(add, &number, addresses);
    pick(tensor, &tensor.dl_tensor(), tensor, "longer than the buffer inside a std::string");
  };
  EXPECT_EQ(allocations_in(calls), 0);
  EXPECT_EQ(number, 2);
}

}  // namespace
}  // namespace tenon::ffi
