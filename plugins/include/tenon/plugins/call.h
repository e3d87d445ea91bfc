// One call of a compiled region.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tenon/ffi/tensor.h"
#include "tenon/plugins/abi.h"
#include "tenon/plugins/graph.h"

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

  // What the backend's create_queue made for this session.
  template <class Queue>
  Queue& queue() const {
    return *static_cast<Queue*>(call_->queue);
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
