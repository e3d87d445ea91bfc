// Softmax and the norms, which work on the lines along one axis.
#include <algorithm>

#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// `kernel(frame, x, pitch, y, rows, length)` is called for blocks of the lines along the axis.
template <class Kernel>
void add_rowwise(Lowering& lowering, const Node& node, int axis, std::vector<View> uses,
                 Kernel kernel) {
  const Axes order = with_last(lowering.operand(node, 0).rank(), axis);
  const View x =
      as_rows(lowering.plan, permuted(lowering.computed(lowering.operand(node, 0)), order));
  const View result = lowering.allocate_result(node, ffi::float32, order);
  uses.insert(uses.end(), {x, result});
  lowering.plan.add(node.op, uses, [x, result, kernel](const Frame& frame) {
    const int64_t rows = frame(x.shape[0]), length = frame(x.shape[1]), pitch = frame(x.strides[0]);
    if (length == 0) return;
    const float* const from = frame.data<float>(x);
    float* const to = frame.data<float>(result);
    const int64_t block = length <= 256 ? 16 : 1;
    frame.team.for_each(divide_up(rows, block), block * (30 + length / 4), [&](int64_t task) {
      const int64_t row = task * block;
      kernel(frame, from + row * pitch, pitch, to + row * length, std::min(block, rows - row),
             length);
    });
  });
}

// Gives each line a lane, if the axis is too short to fill a vector or else is not the innermost.
bool add_columnwise(Lowering& lowering, const Node& node, int axis) {
  constexpr int64_t kShort = 8, kLongest = 128, kFewestLines = 16, kStrip = 256;
  Plan& plan = lowering.plan;
  const View& given = lowering.operand(node, 0);
  const int64_t length = given.shape[axis].constant().value_or(0);
  if (length == 0 || length > kLongest) return false;
  Axes order = memory_order(given);
  auto place = std::ranges::find(order, axis);
  if (length <= kShort && given.has_unit_stride(axis)) {
    std::rotate(order.begin(), place, place + 1);
    place = order.begin();
  }
  const Shape shape = permuted(given, order).shape;
  const size_t before = place - order.begin();
  const Size outer = product(std::span(shape).first(before));
  const Size inner = product(std::span(shape).subspan(before + 1));
  if (inner.guess() < kFewestLines) return false;

  const View x = dense(plan, permuted(lowering.computed(given), order));
  const View result = lowering.allocate_result(node, ffi::float32, order);
  const auto kernel =
      node.op == "softmax" ? plan.kernels().softmax_columns : plan.kernels().log_softmax_columns;
  plan.add(node.op, {x, result}, [=](const Frame& frame) {
    const int64_t columns = frame(inner), strips = divide_up(columns, kStrip);
    frame.team.for_each(frame(outer) * strips, length * std::min(columns, kStrip) / 2,
                        [&](int64_t task) {
                          const int64_t first = task % strips * kStrip,
                                        start = task / strips * length * columns + first;
                          kernel(frame.data<float>(x) + start, frame.data<float>(result) + start,
                                 columns, length, std::min(kStrip, columns - first));
                        });
  });
  return true;
}

void lower_softmax(Lowering& lowering, const Node& node) {
  const int axis = static_cast<int>(node.integer("axis"));
  if (add_columnwise(lowering, node, axis)) return;
  add_rowwise(lowering, node, axis, {},
              [is_log = node.op == "log_softmax"](const Frame& frame, const float* x, int64_t pitch,
                                                  float* y, int64_t rows, int64_t length) {
                for (; rows > 0; --rows, x += pitch, y += length) {
                  if (is_log) {
                    frame.kernels.log_softmax(x, y, length);
                  } else {
                    const float total = frame.kernels.exponentiate({.x = x}, y, length);
                    frame.kernels.scale(y, 1 / total, y, length);
                  }
                }
              });
}

void lower_norm(Lowering& lowering, const Node& node) {
  std::vector<View> vectors;
  for (size_t i = 1; i < node.operands.size(); ++i)
    vectors.push_back(dense(lowering.plan, lowering.computed(lowering.operand(node, i))));
  add_rowwise(lowering, node, lowering.operand(node, 0).rank() - 1, vectors,
              [vectors, epsilon = static_cast<float>(node.real("epsilon"))](
                  const Frame& frame, const float* x, int64_t pitch, float* y, int64_t rows,
                  int64_t length) {
                const float* const bias =
                    vectors.size() > 1 ? frame.data<float>(vectors[1]) : nullptr;
                frame.kernels.normalise(x, pitch, frame.data<float>(vectors[0]), bias, epsilon, y,
                                        rows, length);
              });
}

void lower_norm_gradient(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const auto operand = [&](size_t i) { return lowering.computed(lowering.operand(node, i)); };
  const View x = as_rows(plan, operand(0)), scale = dense(plan, operand(1)),
             cotangent = as_rows(plan, operand(2));
  const View result = lowering.allocate_result(node, ffi::float32);
  const auto epsilon = static_cast<float>(node.real("epsilon"));
  plan.add(node.op, {x, scale, cotangent, result},
           [=, is_centred = node.integer("centred") != 0](const Frame& frame) {
             const int64_t length = frame(x.shape[1]);
             frame.team.for_each(frame(x.shape[0]), 50 + length / 3, [&](int64_t row) {
               const auto row_of = [&](const View& each) {
                 return frame.data<float>(each) + row * frame(each.strides[0]);
               };
               frame.kernels.norm_gradient(row_of(x), frame.data<float>(scale), row_of(cotangent),
                                           epsilon, is_centred,
                                           frame.data<float>(result) + row * length, length);
             });
           });
}

constexpr Operation kNormalisationOperations[] = {
    {.name = "softmax", .lower = lower_softmax, .decline = unless_float},
    {.name = "log_softmax", .lower = lower_softmax, .decline = unless_float},
    {.name = "layer_norm", .lower = lower_norm, .decline = unless_float},
    {.name = "rms_norm", .lower = lower_norm, .decline = unless_float},
    {.name = "norm_gradient", .lower = lower_norm_gradient, .decline = unless_float},
};

}  // namespace

Operations normalisation_operations() { return kNormalisationOperations; }

}  // namespace tenon::cpu
