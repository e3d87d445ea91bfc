// Non-maximum suppression.
#include "compiler/ops/control.h"
#include "compiler/ops/images.h"
#include "compiler/ops/rules.h"

namespace tenon::compiler {
namespace {

Types infer_suppress_boxes(const Application& call) {
  const Value boxes = call[0], scores = call[1];
  common_dtype(call.operands, Takes::kFloats);
  require_rank(boxes, 3, "the boxes");
  require_rank(scores, 3, "the scores");
  require_rank(call[2], 0, "least_score");
  require_rank(call[3], 0, "most_overlap");
  require_equal(call, boxes.dim(0), scores.dim(0), "the boxes and the scores differ in batch");
  require_equal(call, boxes.dim(1), scores.dim(2), "each box needs one score in each class");
  require_equal(call, boxes.dim(2), 4, "a box has 4 coordinates");
  const Dim& k = call.attributes.dim("k");
  call.builder.require(0, Relation::kLessEqual, k, "k is negative");
  return {Tensor(abstract::int64, {scores.dim(0), scores.dim(1), k})};
}

Value intersection_over_union(Value a, Value b) {
  const auto area = [](Value low, Value high) {
    const Value sides = relu(slice_axis(high, -1, 2, 2) - slice_axis(low, -1, 0, 2));
    return squeeze(slice_axis(sides, -1, 0, 1) * slice_axis(sides, -1, 1, 1), {-1});
  };
  const Value shared = area(maximum(a, b), minimum(a, b));
  return shared / (area(a, a) + area(b, b) - shared);
}

// Each turn keeps the best remaining box of every class of every image.
Value decompose_suppress_boxes(const Application& call) {
  Builder& builder = call.builder;
  const Value scores = widened(call[1]);
  const Dim k = call.attributes.dim("k"), images = scores.dim(0), classes = scores.dim(1);
  const Value none = full(builder, {images, classes, k}, -1, abstract::int64);
  if (scores.dim(2) == 0) return none;

  const Value image = reshape(iota(builder, images), {images, 1, 1});
  const Value kind = reshape(iota(builder, classes), {classes, 1});
  const auto in_each_row = [&](Value x, Value at) { return gather(x, {image, kind, at}, 0); };
  const Value order = argsort(scores, 2, /*descending=*/true), rank = iota(builder, scores.dim(2));
  const Value boxes = gather(widened(call[0]), {image, order}, 0);
  const auto continues = [&](Value turn, Value remaining) {
    return less(turn, size(builder, k)) & reshape(reduce_max(remaining, {0, 1, 2}), {});
  };
  const auto keep_best = [&](const Values& carried) -> Values {
    const Value turn = carried[0], remaining = carried[1];
    const Value best = reduce_min(select(remaining, rank, size(builder, scores.dim(2) - 1)), {2});
    const Value overlap = intersection_over_union(boxes, in_each_row(boxes, best));
    const Value left = remaining & ~equal(rank, best) & ~less(widened(call[3]), overlap);
    const Value is_filled_now = reduce_max(remaining, {2}) & equal(iota(builder, k), turn);
    const Value kept = select(is_filled_now, in_each_row(order, best), carried[2]);
    return {continues(turn + 1, left), turn + 1, left, kept};
  };
  const Values initial{size(builder, 0), less(widened(call[2]), in_each_row(scores, order)), none};
  return reshape(while_loop(continues(initial[0], initial[1]), initial, keep_best)[2],
                 none.shape());
}

}  // namespace

constinit const Operation kSuppressBoxes{
    .word = word("suppress_boxes"),
    .infer = infer_suppress_boxes,
    .decompose = decompose_suppress_boxes,
};

Value suppress_boxes(Value boxes, Value scores, Value least_score, Value most_overlap,
                     const Dim& k) {
  return boxes.builder->apply(kSuppressBoxes, {boxes, scores, least_score, most_overlap},
                              {{"k", k}});
}

}  // namespace tenon::compiler
