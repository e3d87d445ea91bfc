// Prints what this machine can do at most, on every CPU that the process may use, as JSON.
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

namespace {

template <int kBytes>
struct Loops {
  using Vector [[gnu::vector_size(kBytes)]] = float;

  // Returns the operations done. Twelve chains hide the latency of each.
  [[gnu::always_inline]] static inline double multiply() {
    constexpr int kChains = 12, kTurns = 20'000'000;
    Vector sums[kChains] = {}, factor = {};
    for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll 12
      for (Vector& sum : sums) {
        sum += factor * sum;
#ifndef __clang__  // It checks the width before this is inlined into a function with wider
                   // registers.
        asm volatile("" : "+x"(sum), "+x"(factor));
#endif
      }
    }
    return 2.0 * kChains * kTurns * kBytes / sizeof(float);
  }
};

[[gnu::target("avx512f")]] double multiply_512() { return Loops<64>::multiply(); }
[[gnu::target("avx2,fma")]] double multiply_256() { return Loops<32>::multiply(); }

double multiply() {
  if (__builtin_cpu_supports("avx512f")) return multiply_512();
  return __builtin_cpu_supports("fma") ? multiply_256() : Loops<16>::multiply();
}

// Returns the bytes read.
template <size_t kStreams>
double read(const char* data, size_t bytes) {
  constexpr size_t kLine = 64;
  const volatile char* const start = data;
  for (size_t at = 0; at < bytes / kStreams; at += kLine) {
    for (size_t stream = 0; stream < kStreams; ++stream)
      (void)start[stream * (bytes / kStreams) + at];
  }
  return bytes;
}

// The best of several tries, in billions each second.
double rate(int threads, const std::function<double(int)>& work) {
  double best = 0;
  for (int attempt = 0; attempt < 8; ++attempt) {
    std::vector<double> done(threads);
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> team;
      for (int i = 0; i < threads; ++i) team.emplace_back([&, i] { done[i] = work(i); });
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, done[0] * threads / time.count());
  }
  return best;
}

}  // namespace

int main() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  const int threads = CPU_COUNT(&allowed);
  constexpr size_t kBytes = size_t{1} << 30;
  auto* data = static_cast<char*>(
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(data, kBytes, MADV_HUGEPAGE);
  std::memset(data, 1, kBytes);
  const size_t share = kBytes / threads;
  double gigabytes = 0;  // The best number of streams differs between CPUs.
  for (const auto in_streams : {read<1>, read<2>, read<4>, read<8>})
    gigabytes = std::max(gigabytes,
                         rate(threads, [&](int i) { return in_streams(data + i * share, share); }));
  std::printf("{\"gflops\": %.1f, \"gigabytes\": %.1f}\n",
              rate(threads, [](int) { return multiply(); }), gigabytes);
}
