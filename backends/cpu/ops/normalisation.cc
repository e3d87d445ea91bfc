// Softmax and the norms, which work on one row at a time.
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// `kernel(frame, x, y, length)` is called for each line along the axis.
template <class Kernel>
void add_rowwise(Lowering& lowering, const Node& node, int axis, std::vector<View> uses,
                 Kernel kernel) {
  const Axes order = with_last(lowering.operand(node, 0).rank(), axis);
  const View x =
      as_rows(lowering.plan, permuted(lowering.computed(lowering.operand(node, 0)), order));
  const View result = lowering.allocate_result(node, ffi::float32, order);
  uses.insert(uses.end(), {x, result});
  lowering.plan.add(node.op, uses, [x, result, kernel](const Frame& frame) {
    const int64_t length = frame(x.shape[1]), pitch = frame(x.strides[0]);
    const float* const from = frame.data<float>(x);
    float* const to = frame.data<float>(result);
    frame.team.for_each(length == 0 ? 0 : frame(x.shape[0]), 30 + length / 4, [&](int64_t row) {
      kernel(frame, from + row * pitch, to + row * length, length);
    });
  });
}

void lower_softmax(Lowering& lowering, const Node& node) {
  add_rowwise(lowering, node, static_cast<int>(node.integer("axis")), {},
              [](const Frame& frame, const float* x, float* y, int64_t length) {
                const float total = frame.kernels.exponentiate({.x = x}, y, length);
                frame.kernels.scale(y, 1 / total, y, length);
              });
}

void lower_log_softmax(Lowering& lowering, const Node& node) {
  add_rowwise(lowering, node, static_cast<int>(node.integer("axis")), {},
              [](const Frame& frame, const float* x, float* y, int64_t length) {
                frame.kernels.log_softmax(x, y, length);
              });
}

void lower_norm(Lowering& lowering, const Node& node) {
  std::vector<View> vectors;
  for (size_t i = 1; i < node.operands.size(); ++i)
    vectors.push_back(dense(lowering.plan, lowering.computed(lowering.operand(node, i))));
  add_rowwise(lowering, node, lowering.operand(node, 0).rank() - 1, vectors,
              [vectors, epsilon = static_cast<float>(node.real("epsilon"))](
                  const Frame& frame, const float* x, float* y, int64_t length) {
                const float* const bias =
                    vectors.size() > 1 ? frame.data<float>(vectors[1]) : nullptr;
                frame.kernels.normalise(x, frame.data<float>(vectors[0]), bias, epsilon, y, length);
              });
}

constexpr Operation kNormalisationOperations[] = {
    {.name = "softmax", .lower = lower_softmax, .decline = unless_float},
    {.name = "log_softmax", .lower = lower_log_softmax, .decline = unless_float},
    {.name = "layer_norm", .lower = lower_norm, .decline = unless_float},
    {.name = "rms_norm", .lower = lower_norm, .decline = unless_float},
};

}  // namespace

Operations normalisation_operations() { return kNormalisationOperations; }

}  // namespace tenon::cpu
