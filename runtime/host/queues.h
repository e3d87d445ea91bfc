#pragma once

#include "runtime/host/value.h"

namespace tenon::runtime {

// The queues of a session: one for each backend of its model, and the host's.
class Queues {
 public:
  explicit Queues(const Backends& backends);

  Queue& of(size_t backend) { return queues_[backend]; }
  Queue& for_memory(const Backend* memory);
  // For other backends. The host's queue stays, since an undo log may refer to it.
  void reopen(const Backends& backends, const std::shared_ptr<Budget>& budget);
  void charge(const std::shared_ptr<Budget>& budget);

  // Copies the elements, whichever memories they are in. A host target is complete on return.
  void copy(const RuntimeValue& to, const RuntimeValue& from);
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
