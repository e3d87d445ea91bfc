#include "runtime/state/exchange.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace tenon::runtime {
namespace {

// Holds an output's buffer. It is found by that buffer, since the tensor may come back through
// another library.
class DeviceOutput {
 public:
  DeviceOutput(Buffer buffer, const std::shared_ptr<Channel>& channel)
      : buffer_(std::move(buffer)) {
    const std::lock_guard lock(registry().mutex);
    entry_ = registry().channels.emplace(buffer_.get(), channel);
  }
  DeviceOutput(const DeviceOutput&) = delete;
  DeviceOutput& operator=(const DeviceOutput&) = delete;
  ~DeviceOutput() {
    const std::lock_guard lock(registry().mutex);
    registry().channels.erase(entry_);
  }

  static std::shared_ptr<Channel> channel_of(ffi::TensorView tensor) {
    const std::lock_guard lock(registry().mutex);
    const auto found = registry().channels.find(tensor.dl_tensor().data);
    return found == registry().channels.end() ? nullptr : found->second.lock();
  }

 private:
  using ByBuffer = std::multimap<const void*, std::weak_ptr<Channel>>;
  struct Registry {
    std::mutex mutex;
    ByBuffer channels;
  };

  static Registry& registry() {
    static auto* const only = new Registry;
    return *only;
  }

  const Buffer buffer_;
  ByBuffer::iterator entry_;
};

std::string describe(DLDevice device) {
  if (device.device_type == kDLCUDA) return fmt::format("CUDA device {}", device.device_id);
  if (device.device_type == kDLOpenCL) return fmt::format("OpenCL device {}", device.device_id);
  return fmt::format("device {} of DLPack's type {}", device.device_id, int{device.device_type});
}

RuntimeValue view_on_device(ffi::TensorView from, const Queue& queue) {
  RuntimeValue view(from.dtype(), from.shape());
  view.place(from.dl_tensor().data, from.dl_tensor().byte_offset, queue.memory());
  if (view.bytes() == 0) return view;
  if (!from.is_dense()) std::ranges::copy(from.strides(), view.tensor.strides);
  const bool is_aligned = reinterpret_cast<uintptr_t>(from.data()) % size_of(from.dtype()) == 0;
  if (!is_aligned || std::ranges::any_of(view.strides(), [](int64_t step) { return step < 0; })) {
    throw ffi::Error("ValueError",
                     "a tensor on a device must be aligned to its elements, and have no negative "
                     "stride; make it contiguous first");
  }
  return view;
}

void borrow_from_device(RuntimeValue& to, ffi::TensorView from, Queues& queues) {
  const Queue* const queue = queues.for_tensors_on(from.device());
  if (!queue) {
    throw ffi::Error("ValueError",
                     fmt::format("the tensor lies on {}, which this model does not use; move it to "
                                 "the host, or choose a backend on that device",
                                 describe(from.device())));
  }
  to = view_on_device(from, *queue);
  if (!to.is_dense()) to = queues.clone(to, to.memory);
}

}  // namespace

ffi::Tensor hand_over(const RuntimeValue& value) {
  return ffi::Tensor::wrap(value.tensor, new Buffer(value.owner),
                           [](void* owner) { delete static_cast<Buffer*>(owner); });
}

ffi::Tensor hand_over(const RuntimeValue& value, const Queue& queue) {
  return ffi::Tensor::wrap(value.tensor, new DeviceOutput(value.owner, queue.channel()),
                           [](void* owner) { delete static_cast<DeviceOutput*>(owner); });
}

bool is_device_output(ffi::TensorView tensor) { return !!DeviceOutput::channel_of(tensor); }

ffi::Tensor fetch_device_output(ffi::TensorView tensor) {
  const Channels channels{DeviceOutput::channel_of(tensor)};
  if (!channels[0]) {
    throw ffi::Error("ValueError",
                     fmt::format("the tensor lies on {} and is no output of Tenon's, so only the "
                                 "library that made it can copy it to the host",
                                 describe(tensor.device())));
  }
  const ChannelLock lock(channels);
  Queues queues({nullptr}, channels);  // The channel knows its backend.
  return copy_out(view_on_device(tensor, queues.of(0)), queues);
}

void borrow(RuntimeValue& to, ffi::TensorView from, Queues& queues,
            std::vector<DenseCopy>& copies) {
  if (!from.is_on_host()) return borrow_from_device(to, from, queues);
  const compiler::DType dtype = from.dl_tensor().dtype;
  const bool is_aligned = (reinterpret_cast<uintptr_t>(from.data()) & (size_of(dtype) - 1)) == 0;
  if (!from.is_dense() || !is_aligned) {
    copies.push_back({queues.for_memory(nullptr).spend(from.size() * size_of(dtype)),
                      ffi::Tensor::copy_of(from)});
    from = copies.back().tensor;
  }
  if (to.dtype() != dtype || !std::ranges::equal(to.shape(), from.shape()))
    to = RuntimeValue(dtype, from.shape());
  to.owner.reset();
  to.place(from.data(), 0, nullptr);
}

void copy_in(RefStorage& storage, ffi::TensorView contents, Queues& queues) {
  std::vector<DenseCopy> copies;
  RuntimeValue borrowed;
  borrow(borrowed, contents, queues, copies);
  storage.assign(borrowed, queues);
}

ffi::Tensor copy_out(const RuntimeValue& from, Queues& queues) {
  return hand_over(queues.clone(from, nullptr));
}

}  // namespace tenon::runtime
