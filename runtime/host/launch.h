#pragma once

#include <algorithm>
#include <exception>
#include <utility>

#include "runtime/host/value.h"

namespace tenon::runtime {

// The host's side of a region's call.
struct Launch : TenonLaunch {
  Launch() : TenonLaunch{sizeof(TenonLaunch), nullptr, nullptr, lend_workspace, size_output} {}
  explicit Launch(Queue& own) : Launch() {
    home = &own;
    queue = own.handle();
  }

  Queue* home = nullptr;
  mutable Scratch scratch;
  // Finds an output of the region that is running, and the pool that it takes its memory from.
  std::function<std::pair<RuntimeValue&, Pool&>(int32_t output)> allocate;

  // For the calls of one session. Its regions may ask `stop_check`, unless that is empty, whether
  // to stop, and it says so by throwing. Both must outlive those calls.
  void serve(Queue& own, const std::function<void()>& stop_check) {
    home = &own;
    queue = own.handle();
    stop_check_ = &stop_check;
    poll = stop_check ? check_for_stop : nullptr;
  }
  // Has the regions report their steps, unless it is null. If it throws, the call fails.
  using StepListener =
      std::function<void(std::string_view kind, std::span<const int32_t> nodes, double seconds)>;
  void set_step_listener(StepListener listener) {
    step_listener_ = std::move(listener);
    report_step = step_listener_ ? pass_on_step : nullptr;
  }
  // After a call. What stopped it is thrown as it was, whatever the backend has made of it.
  void rethrow_stop() {
    if (stop_) std::rethrow_exception(std::exchange(stop_, nullptr));
  }

 private:
  static int check_for_stop(const TenonLaunch* base, TenonValue* error) {
    const auto& self = *static_cast<const Launch*>(base);
    try {
      if (!self.stop_) (*self.stop_check_)();
    } catch (...) {
      self.stop_ = std::current_exception();
    }
    return self.stop_ ? tenon_fail("CancelledError", "the run must stop", error) : 0;
  }

  static void pass_on_step(const TenonLaunch* base, const char* kind, const int32_t* nodes,
                           int32_t node_count, double seconds) {
    const auto& self = *static_cast<const Launch*>(base);
    try {
      self.step_listener_(kind ? kind : "step", std::span(nodes, std::max(node_count, 0)), seconds);
    } catch (...) {
      self.stop_ = std::current_exception();
    }
  }

  static int lend_workspace(const TenonLaunch* base, uint64_t bytes, TenonPlace* place,
                            TenonValue* error) try {
    const auto& self = *static_cast<const Launch*>(base);
    *place = {self.scratch.reserve(bytes, *self.home), 0};
    return 0;
  } catch (...) {
    return ffi::fail_with_current_exception(error);
  }

  static int size_output(const TenonLaunch* base, int32_t output, const int64_t* shape,
                         TenonValue* error) try {
    const auto& self = *static_cast<const Launch*>(base);
    const std::pair<RuntimeValue&, Pool&> found = self.allocate(output);
    std::copy_n(shape, found.first.tensor.ndim, found.first.tensor.shape);
    found.first.make_dense();
    found.first.allocate(found.second, *self.home);
    return 0;
  } catch (...) {
    return ffi::fail_with_current_exception(error);
  }

  const std::function<void()>* stop_check_ = nullptr;
  StepListener step_listener_;
  mutable std::exception_ptr stop_;
};

}  // namespace tenon::runtime
