// What a kernel needs of CUDA, for the host's compiler. A group's threads take turns on one.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <bit>
#include <cstdint>
#include <utility>

#undef INFINITY
// NOLINTBEGIN: the names are CUDA's.
#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define asm(...)
#define __int_as_float(x) std::bit_cast<float>(x)
#define __float_as_uint(x) std::bit_cast<uint32_t>(float(x))
#define __uint_as_float(x) std::bit_cast<float>(uint32_t(x))
#define __double_as_longlong(x) std::bit_cast<int64_t>(double(x))
#define __longlong_as_double(x) std::bit_cast<double>(uint64_t(x))

struct uint4 {
  uint32_t words[4];
};

namespace {

constexpr unsigned kThreads = 256;
struct {
  unsigned x;
} threadIdx, blockIdx;
ucontext_t scheduler, fibres[kThreads];
bool is_done[kThreads];

void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }

template <class T>
T __shfl_xor_sync(unsigned, T x, int gap) {
  static T all[kThreads];
  all[threadIdx.x] = x;
  __syncthreads();
  x = all[threadIdx.x ^ gap];
  __syncthreads();
  return x;
}
// NOLINTEND

void run_group(void (*body)()) {
  static char stacks[kThreads][1 << 15];
  static void (*current)();
  current = body;
  const auto start = [] {
    ucontext_t& own = fibres[threadIdx.x];
    getcontext(&own);
    own.uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
    own.uc_link = &scheduler;
    is_done[threadIdx.x] = false;
    makecontext(
        &own, [] { current(), is_done[threadIdx.x] = true; }, 0);
    swapcontext(&scheduler, &own);
  };
  threadIdx.x = 0;
  start();
  const bool has_barriers = !is_done[0];
  while (++threadIdx.x < kThreads) has_barriers ? start() : body();
  for (bool is_busy = has_barriers; std::exchange(is_busy, false);) {
    for (threadIdx.x = 0; threadIdx.x < kThreads; ++threadIdx.x) {
      if (!is_done[threadIdx.x]) is_busy = swapcontext(&scheduler, &fibres[threadIdx.x]) == 0;
    }
  }
}

// Runs the groups, and returns the number of the kernel's arguments.
template <class... Parameters>
int launch(void (*kernel)(Parameters...), unsigned groups, const uint64_t* words) {
  static void (*current)(Parameters...);
  static const uint64_t* given;
  current = kernel;
  given = words;
  for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x) {
    run_group([] {
      []<size_t... kIndex>(std::index_sequence<kIndex...>) {
        current(std::bit_cast<Parameters>(given[kIndex])...);
      }
      (std::index_sequence_for<Parameters...>());
    });
  }
  return sizeof...(Parameters);
}

}  // namespace
