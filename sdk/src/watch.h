#pragma once

#include <atomic>

#include "compiler/ir/interrupt.h"

namespace tenon::internal {

// Decides when a run must stop.
class Watch {
 public:
  explicit Watch(double timeout) : timeout_(timeout) {}

  void start() {
    cancelled_.store(false, std::memory_order_relaxed);
    restart_clock();
  }
  void restart_clock() { started_.store(compiler::coarse_time(), std::memory_order_relaxed); }
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  // Throws if the run must stop.
  void poll();

 private:
  double timeout_;
  std::atomic<double> started_ = 0;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace tenon::internal
