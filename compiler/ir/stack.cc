#include "compiler/ir/stack.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tenon::compiler {
namespace {

// For a kernel, or for the unwinder. A very small stack keeps half of itself instead.
constexpr size_t kStackReserve = size_t{96} << 10;

// The lowest addresses of the stack, towards which it grows.
struct StackReserve {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

StackReserve find_stack_reserve() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  const auto begin = reinterpret_cast<uintptr_t>(lowest);
  return {.begin = begin, .end = begin + std::min(kStackReserve, size / 2)};
}

}  // namespace

bool is_stack_low() {
  thread_local const StackReserve reserve = find_stack_reserve();
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return reserve.begin <= here && here < reserve.end;
}

}  // namespace tenon::compiler
