#include "tests/faults/allocations.h"

#include <cstdlib>
#include <new>

thread_local int64_t tenon::tests::allocations_left = -1;

void* operator new(size_t bytes) {
  void* const memory = tenon::tests::allocations_left-- == 0 ? nullptr : std::malloc(bytes);
  return memory ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
