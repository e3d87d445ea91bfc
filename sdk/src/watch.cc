#include "sdk/src/watch.h"

#include <ctime>

#include "sdk/src/errors.h"

namespace tenon::internal {
namespace {

constexpr double kSecondsBetweenInterrupts = 0.05;

std::atomic<void (*)()> installed_interrupt = nullptr;

}  // namespace

void set_interrupt(void (*interrupt)()) { installed_interrupt = interrupt; }

// The coarse clock ticks every few milliseconds, and costs a fifth of the fine one.
double Watch::now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

void Watch::poll() {
  if (cancelled_.load(std::memory_order_relaxed)) fail("CancelledError", "the run was cancelled");
  const auto interrupt = installed_interrupt.load();
  if (!interrupt && timeout_ == 0) return;
  const double time = now();
  if (timeout_ > 0 && time - started_ > timeout_) {
    fail("TimeoutError", "the run passed its timeout of {} s", timeout_);
  }
  if (interrupt && time - interrupted_ > kSecondsBetweenInterrupts) {
    interrupted_ = time;
    interrupt();
  }
}

}  // namespace tenon::internal
