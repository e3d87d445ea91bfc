#pragma once

#include <atomic>

namespace tenon::internal {

// Called about twenty times a second by every run in the process, and stops one by throwing. A
// language binding uses it to see Ctrl-C.
void set_interrupt(void (*interrupt)());

// Decides when a run must stop.
class Watch {
 public:
  explicit Watch(double timeout) : timeout_(timeout) {}

  void start() {
    cancelled_.store(false, std::memory_order_relaxed);
    restart_clock();
  }
  void restart_clock() {
    const double time = now();
    started_.store(time, std::memory_order_relaxed);
    interrupted_.store(time, std::memory_order_relaxed);
  }
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  // Throws if the run must stop.
  void poll();

 private:
  static double now();

  double timeout_;
  std::atomic<double> started_ = 0, interrupted_ = 0;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace tenon::internal
