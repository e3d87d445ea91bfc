// A compiled region: the source of its kernels, and steps that hold for every shape.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/dataflow.h"
#include "backends/planning/step.h"

namespace tenon::gpu {

struct Buffer {
  enum class Kind { kInput, kOutput, kPacked, kScratch, kFault };
  Kind kind;
  int index = 0;  // Among the inputs, the outputs, or the slots of the workspace.
  void* packed = nullptr;
};

// Here a buffer is a position in LaunchPlan::buffers.
struct KernelStep {
  int kernel;
  Size groups;  // The step is skipped if there is none.
  std::vector<int> buffers;
  Sizes sizes;
};

struct ProductStep {
  struct Operand {
    int buffer = -1;
    Size offset = 0;     // In bytes.
    Sizes strides = {};  // On the axes of the result's rank.
  };
  Size enabled;
  DType operand_dtype, result_dtype;
  Sizes result_shape;
  Size depth;
  Operand a, b, result, bias, residual;
};

struct NetworkStep {
  Size enabled;
  NetworkCall call;           // But for its tensors and its padding.
  std::vector<View> tensors;  // The result is the last.
  Sizes low = {}, high = {};
};

using Launch = std::variant<KernelStep, ProductStep, NetworkStep>;

struct LaunchPlan {
  std::string source;  // Needs the types `idx` and `uidx`, in which positions are computed.
  int kernel_count = 0;
  std::shared_ptr<const planning::SizeTable> sizes;
  std::vector<Buffer> buffers;
  // Each has an entry for each step.
  std::vector<planning::Step> steps;
  std::vector<Launch> launches;
  Sizes slots;    // The bytes of each slot of the workspace.
  Sizes extents;  // No position is greater than all of these.
};

LaunchPlan make_plan(const Dataflow& flow, const Abilities& abilities);

}  // namespace tenon::gpu
