#include "compiler/ir/interrupt.h"

#include <atomic>
#include <ctime>

namespace tenon::compiler {
namespace {

constexpr double kSecondsBetweenInterrupts = 0.05;

std::atomic<void (*)()> installed_interrupt = nullptr;

}  // namespace

void set_interrupt(void (*interrupt)()) { installed_interrupt = interrupt; }

void check_for_interrupt() {
  const auto interrupt = installed_interrupt.load();
  if (!interrupt) return;
  thread_local double last = 0;
  const double time = coarse_time();
  if (time - last < kSecondsBetweenInterrupts) return;
  last = time;
  try {
    interrupt();
  } catch (...) {
    throw Interrupted{std::current_exception()};
  }
}

double coarse_time() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

}  // namespace tenon::compiler
