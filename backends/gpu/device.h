// What a vendor supplies: a compiler, memory, queues and a BLAS. All else is in this package.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/gemm.h"
#include "tenon/plugins/abi.h"

namespace tenon::gpu {

// Every kernel runs in groups of this many threads.
inline constexpr int kGroupSize = 256;

struct Abilities {
  bool has_float64 = true;
  std::vector<ffi::DType> gemm_dtypes;
  bool has_gemm_epilogue = false;
  // Constant float32 weights are kept in this dtype, and multiplied into a float32 result.
  ffi::DType weight_dtype = ffi::float32;
  bool has_network_library = false;  // Whether its queues take a NetworkCall.
};

// A convolution in two axes, or an attention with no mask, of 16-bit floats.
struct NetworkCall {
  enum class Kind { kConvolution, kAttention };
  struct Operand {
    Address address;
    std::array<int64_t, 4> shape, strides;

    bool operator==(const Operand&) const = default;
  };

  Kind kind;
  ffi::DType dtype;
  std::vector<Operand> tensors = {};  // The operation's operands, and then its result.
  std::vector<int64_t> strides = {}, dilations = {}, low = {}, high = {};
  float scale = 1;

  bool operator==(const NetworkCall&) const = default;
};

// One launch of a kernel. Its arguments are 64-bit words: first buffers, then integers.
struct Dispatch {
  int kernel;
  int64_t groups;
  uint32_t first_word, word_count;
};

// The work of one call of a region.
struct Commands {
  static constexpr int kGemm = -1, kNetwork = -2;

  std::vector<int>
      order;  // For each command its kernel, or one of those. The lists below follow it.
  std::vector<Dispatch> dispatches;
  std::vector<uint64_t> words;
  std::vector<Gemm> gemms;
  std::vector<NetworkCall> network_calls;
};

// What a kernel leaves when it meets a bad operand. All zeros if none has.
struct Fault {
  enum Kind : int64_t { kNone, kIndex, kZeroDivisor };
  int64_t kind, index, axis, size;
};

// Compiled kernels, whose names are `kernel_name(0)` and so on.
class Program {
 public:
  virtual ~Program() = default;
};

inline std::string kernel_name(int number) { return "kernel" + std::to_string(number); }

class Queue {
 public:
  virtual ~Queue() = default;

  virtual void run(const std::shared_ptr<const Program>& program, const Commands& commands) = 0;
  virtual void copy(const TenonCopy& copy) = 0;
  // A buffer that holds a Fault. `wait` returns that, and clears it.
  virtual void* fault_buffer() = 0;
  virtual Fault wait() = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual Abilities abilities() const = 0;
  // The vendor puts its prelude before the source. It defines:
  //   KERNEL, FUNCTION, GLOBAL, SHARED              qualifiers
  //   THREAD, GROUP, BARRIER(), BEGIN()             BEGIN() is the first statement of a kernel
  //   TEAM_REDUCE(Type, x, width, COMBINE)          over up to 32 neighbours, by the whole group
  //   uchar, ushort, uint, ulong, INFINITY, HAS_FLOAT64
  //   float_bits, bits_float, double_bits, bits_double, widen_f16, narrow_f16
  virtual std::shared_ptr<const Program> compile(const std::string& source, int kernel_count) = 0;
  virtual void* allocate(uint64_t bytes) = 0;
  virtual void release(void* buffer) noexcept = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;
};

}  // namespace tenon::gpu
