// Buffers, on the host or a device, that show whether a kernel stayed inside them.
#pragma once

#include "runtime/conformance/draft.h"
#include "runtime/host/value.h"

namespace tenon::conformance {

// What the plugin did wrong, as a phrase such as "writes 4 bytes after the end of v2".
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What an output or a workspace holds at first: NaN in most float types.
inline constexpr char kUnwritten = '\xff';

class GuardedBuffer {
 public:
  // With `fenced`, a buffer in host memory ends where an unreadable page begins.
  GuardedBuffer(runtime::Queue& queue, std::string name, const std::string& contents, bool fenced);

  TenonPlace place() const { return {buffer_.get(), guard_.size()}; }

  // Throws a Fault if something has been written outside the buffer.
  std::string read() const;

 private:
  runtime::Queue* queue_;
  std::string name_;
  std::string guard_;
  size_t size_;
  size_t tail_;  // The bytes of guard after the contents.
  runtime::Buffer buffer_;
};

// Where a tensor's elements lie in a buffer, in elements.
struct Layout {
  static Layout dense(const Integers& shape);
  // Axes in any order, with gaps, some reversed and, if `may_repeat`, some with a stride of zero.
  static Layout scrambled(const Integers& shape, Random& random, bool may_repeat);

  // The buffer's contents. The gaps hold kUnwritten.
  std::string spread(const Constant& tensor) const;
  Constant collect(const std::string& contents, DType dtype) const;

  Integers shape;
  Integers strides;
  int64_t first = 0;
  int64_t span = 0;
};

// Tries the functions for memory and queues on their own. Throws a Fault.
void check_copies(runtime::Queue& queue);

}  // namespace tenon::conformance
