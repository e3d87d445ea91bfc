// A backend for any Device. A vendor's plugin derives from it, and adds `describe` and `devices`.
#pragma once

#include <memory>

#include "backends/gpu/device.h"
#include "tenon/plugins/backend.h"

namespace tenon::gpu {

// A session's queue, and the lists that each of its calls fills anew.
struct Stream {
  std::unique_ptr<Queue> queue;
  std::vector<int64_t> sizes = {};
  std::vector<uint64_t> slot_offsets = {};
  std::vector<Address> addresses = {};
  Commands commands = {};
};

class Backend {
 public:
  explicit Backend(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  void claim(const plugins::Graph& graph, std::span<plugins::Claim> claims) const;
  plugins::Region compile(const plugins::Graph& graph);

  std::unique_ptr<Stream> create_queue() {
    return std::make_unique<Stream>(Stream{device_->create_queue()});
  }
  static void wait(Stream& stream);

  void* allocate(uint64_t bytes) { return device_->allocate(bytes); }
  void release(void* buffer) noexcept { device_->release(buffer); }
  static void copy(Stream& stream, const TenonCopy& copy) { stream.queue->copy(copy); }

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Queue> uploads_;
};

}  // namespace tenon::gpu
