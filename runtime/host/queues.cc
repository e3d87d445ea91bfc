#include "runtime/host/queues.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {

Queues::Queues(const Backends& backends, const Channels& shared) {
  reopen(backends, shared, nullptr);
}

Queue& Queues::for_memory(const Backend* memory) {
  return memory ? *std::ranges::find(queues_, memory, &Queue::memory) : host_;
}

Queue* Queues::for_tensors_on(DLDevice device) {
  for (Queue& queue : queues_) {
    const Backend* const memory = queue.memory();
    if (memory && memory->shares_tensors() && memory->device().device_type == device.device_type &&
        memory->device().device_id == device.device_id) {
      return &queue;
    }
  }
  return nullptr;
}

void Queues::reopen(const Backends& backends, const Channels& shared,
                    const std::shared_ptr<Budget>& budget) {
  std::vector<Queue> opened;
  for (size_t i = 0; i < backends.size(); ++i) {
    const bool is_shared = i < shared.size() && shared[i];
    opened.emplace_back(is_shared ? shared[i] : std::make_shared<Channel>(backends[i]));
  }
  queues_ = std::move(opened);
  charge(budget);
}

void Queues::charge(const std::shared_ptr<Budget>& budget) {
  for (Queue& queue : queues_) queue.charge(budget);
  host_.charge(budget);
}

void Queues::copy(const RuntimeValue& to, const RuntimeValue& from) {
  if (to.memory || !from.memory) return start_copy(to, from);
  // The target may be freed once this throws, so the rows that were started must have arrived.
  std::exception_ptr failure;
  try {
    start_copy(to, from);
  } catch (...) {
    failure = std::current_exception();
  }
  for_memory(from.memory).wait();
  if (failure) std::rethrow_exception(failure);
}

void Queues::start_copy(const RuntimeValue& to, const RuntimeValue& from) {
  if (to.memory && from.memory && to.memory != from.memory) return copy(to, clone(from, nullptr));
  struct {
    Queue& queue;
    int32_t direction;
  } route{for_memory(to.memory ? to.memory : from.memory), TENON_DEVICE_TO_DEVICE};
  if (to.memory != from.memory)
    route.direction = to.memory ? TENON_HOST_TO_DEVICE : TENON_DEVICE_TO_HOST;
  for_each_rows(to, from, [&](auto... rows) { route.queue.transfer(route.direction, rows...); });
}

RuntimeValue Queues::clone(const RuntimeValue& from, const Backend* memory) {
  RuntimeValue to(from.dtype(), from.shape());
  to.owner = for_memory(memory).make_buffer(to.bytes());
  to.place(to.owner.get(), 0, memory);
  copy(to, from);
  return to;
}

void Queues::read_integers(const RuntimeValue& from, compiler::Integers& values) {
  if (from.memory) return read_integers(clone(from, nullptr), values);
  const size_t width = size_of(from.dtype());
  const int spare = 64 - from.dtype().bits;
  values.resize(from.bytes() / width);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, from.address() + i * width, width);
    bits <<= spare;
    values[i] = is_signed(from.dtype()) ? static_cast<int64_t>(bits) >> spare : bits >> spare;
  }
}

int64_t Queues::read_integer(const RuntimeValue& from) {
  read_integers(from, scalar_);
  return scalar_[0];
}

void Queues::wait() {
  std::exception_ptr first;
  for (Queue& queue : queues_) {
    try {
      queue.wait();
    } catch (const ffi::Error&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace tenon::runtime
