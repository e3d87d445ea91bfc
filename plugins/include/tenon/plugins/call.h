// One call of a compiled region.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "tenon/ffi/tensor.h"
#include "tenon/plugins/abi.h"
#include "tenon/plugins/graph.h"
#include "tenon/plugins/threads.h"

namespace tenon::plugins {

using ffi::TensorView;

// A view of the arguments. It, and the tensors that it gives, are valid until the call returns.
class Call {
 public:
  // By position in Graph::inputs. Dense, unless the claim allowed strides.
  TensorView input(int index) const { return *tenon_value_tensor(&inputs_[index]); }

  // By position in Graph::outputs. Dense. If its shape holds -1, see allocate_output.
  TensorView output(int index) const { return *tenon_value_tensor(&outputs_[index]); }

  int64_t evaluate(Dim dim) const {
    return dim.is_constant() ? dim.value : call_->symbols[dim.symbol];
  }
  std::vector<int64_t> evaluate(std::span<const Dim> dims) const {
    std::vector<int64_t> sizes(dims.size());
    for (size_t i = 0; i < dims.size(); ++i) sizes[i] = evaluate(dims[i]);
    return sizes;
  }

  // Scratch memory on the device, aligned to 64 bytes. Ask at most once in a call.
  TenonPlace workspace(uint64_t bytes) const {
    TenonPlace place{};
    TenonValue error = tenon_none();
    if (call_->workspace(call_, bytes, &place, &error) != 0) throw Error::adopt(error);
    return place;
  }

  // The same as an address, for a device in host memory.
  void* host_workspace(uint64_t bytes) const {
    const TenonPlace place = workspace(bytes);
    return static_cast<char*>(place.data) + place.offset;
  }

  // Gives memory to an output whose size depends on data.
  TensorView allocate_output(int index, ffi::Extents shape) const {
    if (shape.size() != output(index).shape().size()) {
      throw Error("ValueError", "allocate_output needs one size for each axis of the output");
    }
    TenonValue error = tenon_none();
    if (call_->allocate_output(call_, index, shape.data(), &error) != 0) throw Error::adopt(error);
    return output(index);
  }

  // The model's threads.
  Threads threads() const {
    return Threads(TENON_HAS(TenonLaunch, call_, threads) ? call_->threads : nullptr);
  }

  // What the backend's create_queue made for this session.
  template <class Queue>
  Queue& queue() const {
    return *static_cast<Queue*>(call_->queue);
  }

  // Runs `work` as one step of the region: throws first if the run must stop and, if the host is
  // profiling, reports the time. `nodes` are the positions in Graph::nodes of those that it covers.
  template <class Work>
  void step(const char* kind, std::span<const int> nodes, Work&& work) const {
    using Clock = std::chrono::steady_clock;
    poll();
    const bool is_timed = is_profiling();
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    work();
    if (!is_timed) return;
    report_step(kind, nodes, std::chrono::duration<double>(Clock::now() - start).count());
  }

  // The parts of `step`, for a long step or for a device with a clock of its own.

  // Throws if the run must stop. Call it on the thread that called the region.
  void poll() const {
    if (!TENON_HAS(TenonLaunch, call_, poll) || !call_->poll) return;
    TenonValue error = tenon_none();
    if (call_->poll(call_, &error) != 0) throw Error::adopt(error);
  }
  bool is_profiling() const {
    return TENON_HAS(TenonLaunch, call_, report_step) && call_->report_step;
  }
  void report_step(const char* kind, std::span<const int> nodes, double seconds) const {
    if (!is_profiling()) return;
    call_->report_step(call_, kind, nodes.data(), static_cast<int32_t>(nodes.size()), seconds);
  }

  const TenonLaunch& raw() const { return *call_; }

 private:
  friend struct detail::Access;
  Call(const TenonValue* arguments, int input_count)
      : call_(static_cast<const TenonLaunch*>(arguments[0].as.pointer)),
        inputs_(arguments + 1),
        outputs_(inputs_ + input_count) {}

  const TenonLaunch* call_;
  const TenonValue* inputs_;
  const TenonValue* outputs_;
};

// Where a tensor's first element lies, in memory that the host may not be able to address.
inline TenonPlace place_of(TensorView tensor) {
  return {tensor.dl_tensor().data, tensor.dl_tensor().byte_offset};
}

}  // namespace tenon::plugins
