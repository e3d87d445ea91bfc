// A compiled region: the source of its kernels, and steps that hold for every shape.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/dataflow.h"

namespace tenon::gpu {

struct Buffer {
  enum class Kind { kInput, kOutput, kPacked, kScratch, kFault };
  Kind kind;
  int index = 0;  // Among the inputs, the outputs, or the slots of the workspace.
  void* packed = nullptr;
};

// Here a buffer is a position in Plan::buffers, and a size a position in Plan::sizes.
struct KernelStep {
  int kernel;
  int groups;  // The step is skipped if there is none.
  std::vector<int> buffers;
  std::vector<int> sizes;
};

struct ProductStep {
  struct Operand {
    int buffer = -1;
    int offset = 0;                 // In bytes.
    std::vector<int> strides = {};  // On the axes of the result's rank.
  };
  int enabled;
  DType operand_dtype, result_dtype;
  std::vector<int> result_shape;
  int depth;
  Operand a, b, result, bias, residual;
};

struct Plan {
  std::string source;  // Needs the types `idx` and `uidx`, in which positions are computed.
  int kernel_count = 0;
  SizeTable sizes;
  std::vector<Buffer> buffers;
  std::vector<std::variant<KernelStep, ProductStep>> steps;
  // For each slot of the workspace, the bytes of the tensors that take turns in it.
  std::vector<std::vector<int>> slots;
  std::vector<int> extents;  // No position is greater than all of these.
};

Plan make_plan(const Dataflow& flow, const Abilities& abilities);

}  // namespace tenon::gpu
