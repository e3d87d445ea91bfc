// A module in C++, which the tests build with g++ and with clang.
#include <stdexcept>

#include "tenon/ffi/containers.h"
#include "tenon/ffi/export.h"
#include "tenon/ffi/object.h"

namespace ffi = tenon::ffi;

namespace {

struct Counter {
  static constexpr char type_name[] = "test.Counter";
  int count;
};

ffi::Value apply(const ffi::Function& callback, ffi::ValueView argument) {
  try {
    return callback(argument);
  } catch (const ffi::Error& error) {
    throw error.within("in C++");
  }
}

}  // namespace

TENON_EXPORT(add, [](int64_t a, int64_t b) { return a + b; });
TENON_EXPORT(apply, apply);
TENON_EXPORT(greet, [](const std::string& name) { return "hello, " + name; });
TENON_EXPORT(ones, [](size_t n) { return ffi::Tensor(std::vector(n, 1.f), {int64_t(n)}); });
TENON_EXPORT(shape, [](ffi::TensorView tensor) { return tensor.shape(); });
TENON_EXPORT(adder, [](int a) { return ffi::Function("add_to", [a](int b) { return a + b; }); });
TENON_EXPORT(counter, [](int start) { return Counter{start}; });
TENON_EXPORT(bump, [](Counter& counter) { return ++counter.count; });
TENON_EXPORT(fail, [] { throw std::out_of_range("too far"); });
