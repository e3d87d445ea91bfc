// Choosing among boxes.
#include <cmath>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// Boxes as [..., 4]: their two least coordinates, and then their two greatest.
Value ordered_corners(Value boxes, bool centred) {
  const Value a = slice_axis(boxes, -1, 0, 2), b = slice_axis(boxes, -1, 2, 2);
  return concat(centred ? Values{a - b / 2, a + b / 2} : Values{minimum(a, b), maximum(a, b)}, -1);
}

Value intersection_over_union(Value a, Value b) {
  const auto area = [](Value low, Value high) {
    const Value sides = relu(slice_axis(high, -1, 2, 2) - slice_axis(low, -1, 0, 2));
    return pick(sides, -1, 0) * pick(sides, -1, 1);
  };
  const Value shared = area(maximum(a, b), minimum(a, b));
  return shared / (area(a, a) + area(b, b) - shared);
}

// Each turn keeps the best remaining box of every class of every image.
Value non_max_suppression(const Node& node) {
  Builder& builder = node.builder;
  const Value scores = node[1];
  require_rank(scores, 3, "the scores");
  const Value given = with_shape(node[0], {scores.dim(0), scores.dim(2), 4}, "the boxes");
  const Value limit = node.has(2) ? reshape(node[2], {}) : size(builder, 0);
  const Value most_overlap = node.has(3) ? reshape(node[3], {}) : scalar_like(scores, 0);
  const Value least_score = node.has(4) ? reshape(node[4], {}) : scalar_like(scores, -INFINITY);

  const Value order = argsort(scores, 2, /*descending=*/true), rank = iota(builder, scores.dim(2));
  const Value corners = ordered_corners(given, node.integer("center_point_box", 0));
  const Value image = positions(builder, scores.dim(0), 0, 3);
  const Value boxes = gather(corners, {image, order}, 0);
  const auto continues = [&](Value turn, Value remaining) {
    return less(turn, limit) & reshape(reduce_max(remaining, {0, 1, 2}), {});
  };
  const auto keep_best = [&](const Values& carried) -> Values {
    const Value turn = carried[0] + 1, remaining = carried[1];
    const Value best = reduce_min(select(remaining, rank, size(builder, scores.dim(2) - 1)), {2});
    const Value chosen = remaining & equal(rank, best);
    const Value box = gather(boxes, {image, positions(builder, scores.dim(1), 1, 3), best}, 0);
    const Value left =
        remaining & ~chosen & ~less(most_overlap, intersection_over_union(boxes, box));
    return {continues(turn, left), turn, left, carried[2] | chosen};
  };
  const Values initial{size(builder, 0), less(least_score, gather_elements(scores, order, 2)),
                       full(builder, scores.shape(), 0, abstract::boolean)};
  const Value kept = while_loop(continues(initial[0], initial[1]), initial, keep_best)[2];

  const Value places = unsqueeze(nonzero(kept), {1});
  const Value row = places / size(builder, max(scores.dim(2), 1));
  const Value classes = size(builder, max(scores.dim(1), 1));
  const Value box = gather(reshape(order, {element_count(order.shape())}), {places}, 0);
  return concat({row / classes, rem(row, classes), box}, 1);
}

constexpr Operator kBoxes[] = {
    {"NonMaxSuppression", non_max_suppression},
};

}  // namespace

Family box_operators() { return kBoxes; }

}  // namespace tenon::formats::onnx
