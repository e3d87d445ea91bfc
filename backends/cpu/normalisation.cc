// Softmax and the norms, which work on one row at a time.
#include "backends/cpu/lowering.h"
#include "backends/cpu/walk.h"

namespace tenon::cpu {
namespace {

// `kernel(frame, x, y, length)` is called for each line along the axis.
template <class Kernel>
void add_rowwise(Lowering& lowering, const Node& node, int axis, std::vector<Tensor> uses,
                 Kernel kernel) {
  const Axes order = with_last(lowering.operand(node, 0).rank(), axis);
  const Tensor x = as_rows(lowering.plan, permuted(lowering.operand(node, 0), order));
  const Tensor result = lowering.allocate_result(node, order);
  uses.insert(uses.end(), {x, result});
  lowering.plan.add(uses, [x, result, kernel](const Frame& frame) {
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
                frame.kernels.scale(y, 1 / frame.kernels.exponentiate(x, 1, nullptr, y, length), y,
                                    length);
              });
}

void lower_log_softmax(Lowering& lowering, const Node& node) {
  add_rowwise(lowering, node, static_cast<int>(node.integer("axis")), {},
              [](const Frame& frame, const float* x, float* y, int64_t length) {
                frame.kernels.log_softmax(x, y, length);
              });
}

void lower_norm(Lowering& lowering, const Node& node) {
  std::vector<Tensor> vectors;
  for (size_t i = 1; i < node.operands.size(); ++i)
    vectors.push_back(dense(lowering.plan, lowering.operand(node, i)));
  add_rowwise(lowering, node, lowering.operand(node, 0).rank() - 1, vectors,
              [vectors, epsilon = static_cast<float>(node.real("epsilon"))](
                  const Frame& frame, const float* x, float* y, int64_t length) {
                const float* const bias =
                    vectors.size() > 1 ? frame.data<float>(vectors[1]) : nullptr;
                frame.kernels.normalise(x, frame.data<float>(vectors[0]), bias, epsilon, y, length);
              });
}

constexpr Operation kNormalisationOperations[] = {
    {"softmax", lower_softmax, unless_float32},
    {"log_softmax", lower_log_softmax, unless_float32},
    {"layer_norm", lower_norm, unless_float32},
    {"rms_norm", lower_norm, unless_float32},
};

}  // namespace

Operations normalisation_operations() { return kNormalisationOperations; }

}  // namespace tenon::cpu
