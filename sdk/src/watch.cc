#include "sdk/src/watch.h"

#include "sdk/src/errors.h"

namespace tenon::internal {

void Watch::poll() {
  if (cancelled_.load(std::memory_order_relaxed)) fail("CancelledError", "the run was cancelled");
  const double taken = compiler::coarse_time() - started_;
  if (timeout_ > 0 && taken > timeout_) {
    fail("TimeoutError", "the run passed its timeout of {} s", timeout_);
  }
  // A short run is left alone, since an interrupt may have to wait for Python's lock.
  constexpr double kShortRun = 0.05;
  if (taken > kShortRun) compiler::check_for_interrupt();
}

}  // namespace tenon::internal
