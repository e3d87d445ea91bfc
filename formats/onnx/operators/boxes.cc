// Choosing among boxes.
#include <cmath>

#include "compiler/ops/images.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// Boxes as [..., 4]: their two least coordinates, and then their two greatest.
Value ordered_corners(Value boxes, bool centred) {
  const Value a = slice_axis(boxes, -1, 0, 2), b = slice_axis(boxes, -1, 2, 2);
  return concat(centred ? Values{a - b / 2, a + b / 2} : Values{minimum(a, b), maximum(a, b)}, -1);
}

Value non_max_suppression(const Node& node) {
  Builder& builder = node.builder;
  const Value scores = node[1];
  require_rank(scores, 3, "the scores");
  const Value given = with_shape(node[0], {scores.dim(0), scores.dim(2), 4}, "the boxes");
  const Value limit = node.has(2) ? reshape(node[2], {}) : size(builder, 0);
  const Value most_overlap = node.has(3) ? reshape(node[3], {}) : scalar_like(scores, 0);
  const Value least_score = node.has(4) ? reshape(node[4], {}) : scalar_like(scores, -INFINITY);

  const Dim asked = as_sizes(minimum(limit, size(builder, kBeyondAnySize)))[0];
  const Dim k = min(max(asked, 0), scores.dim(2));
  const Value corners = ordered_corners(given, node.integer("center_point_box", 0));
  const Value kept = suppress_boxes(corners, scores, least_score, most_overlap, k);

  const Value places = unsqueeze(nonzero(less_equal(size(builder, 0), kept)), {1});
  const Value row = places / size(builder, max(k, 1));
  const Value classes = size(builder, max(scores.dim(1), 1));
  const Value box = gather(reshape(kept, {element_count(kept.shape())}), {places}, 0);
  return concat({row / classes, rem(row, classes), box}, 1);
}

constexpr Operator kBoxes[] = {
    {"NonMaxSuppression", non_max_suppression},
};

}  // namespace

Family box_operators() { return kBoxes; }

}  // namespace tenon::formats::onnx
