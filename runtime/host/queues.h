#pragma once

#include "runtime/host/value.h"

namespace tenon::runtime {

// The queues of a session: one for each backend of its model, and the host's.
class Queues {
 public:
  // A backend that has no channel among `shared` gets a new one.
  explicit Queues(const Backends& backends, const Channels& shared = {});

  Queue& of(size_t backend) { return queues_[backend]; }
  Queue& for_memory(const Backend* memory);
  // That of a backend on this device which accepts the caller's tensors; or null.
  Queue* for_tensors_on(DLDevice device);
  // For other backends. The host's queue stays, since an undo log may refer to it.
  void reopen(const Backends& backends, const Channels& shared,
              const std::shared_ptr<Budget>& budget);
  void charge(const std::shared_ptr<Budget>& budget);

  // Copies the elements, whichever memories they are in. A host target is complete on return.
  void copy(const RuntimeValue& to, const RuntimeValue& from);
  // The same, but between the host and a device it does not wait, so the target must outlive the
  // next wait.
  void start_copy(const RuntimeValue& to, const RuntimeValue& from);
  // A dense copy in new memory.
  RuntimeValue clone(const RuntimeValue& from, const Backend* memory);
  // The elements of a dense integer or bool tensor.
  void read_integers(const RuntimeValue& from, compiler::Integers& values);
  int64_t read_integer(const RuntimeValue& from);

  // Waits for all queues, and then throws the first failure.
  void wait();

 private:
  std::vector<Queue> queues_;
  Queue host_;
  compiler::Integers scalar_;
};

}  // namespace tenon::runtime
