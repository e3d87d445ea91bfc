// Sampling on grids and in regions, and choosing among boxes.
#include <cmath>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

Value component(Value x, int64_t i) { return squeeze(slice_axis(x, -1, i, 1), {-1}); }

// ---- Grids ----

// With `align`, the mirrors stand on the outermost pixels; otherwise at their outer edges.
Value reflected_inside(Value position, const Dim& length, bool align) {
  const Value period = size(*position.builder, max(2 * (align ? length - 1 : length), 1));
  const Value phase = rem(rem(position, period) + period, period);
  return minimum(phase, period - phase - (align ? 0 : 1));
}

Value grid_sample(const Node& node) {
  const Value x =
      is_floating(node[0].dtype()) ? widened(node[0]) : convert(node[0], abstract::float32);
  const Value grid = convert(node[1], x.dtype());
  const Shape lengths = spatial_shape(x);
  const int64_t count = std::ssize(lengths);
  require_rank(grid, x.rank(), "the grid");
  node.builder.require(grid.dim(-1), Relation::kEqual, count,
                       "the grid needs a coordinate for each spatial axis");
  const std::string_view mode =
      node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Filter filter = mode == "nearest"         ? Filter::kNearest
                        : mode.ends_with("cubic") ? Filter::kCubic
                                                  : Filter::kLinear;
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool align = node.integer("align_corners", 0);

  std::vector<Taps> axes;
  for (int64_t i = 0; i < count; ++i) {
    const Value unit = component(grid, count - 1 - i) + 1;
    const Value length = size(node.builder, lengths[i], x.dtype());
    Taps taps = taps_around(align ? unit / 2 * (length - 1) : (unit * length - 1) / 2, filter);
    if (padding == "zeros") taps = with_zeros_outside(taps, lengths[i]);
    for (Tap& tap : taps) {
      if (padding == "border") tap.position = nearest_inside(tap.position, lengths[i]);
      if (padding == "reflection") tap.position = reflected_inside(tap.position, lengths[i], align);
    }
    axes.push_back(taps);
  }
  const Value batch = positions(node.builder, x.dim(0), 0, count + 1);
  return convert(move_axis(blend(move_axis(x, 1, -1), batch, axes), -1, 1), node[0].dtype());
}

Value affine_grid(const Node& node) {
  const Value theta = widened(node[0]);
  const Shape whole = as_sizes(node[1]);
  if (whole.size() != 4 && whole.size() != 5) fail("size must have 4 or 5 entries");
  require_rank(theta, 3, "theta");
  const Shape lengths(whole.begin() + 2, whole.end()), column = joined({lengths, {1}});
  const int64_t count = std::ssize(lengths);
  const bool align = node.integer("align_corners", 0);
  Values columns;
  for (int64_t i = count; i-- > 0;) {
    const Value at = convert(positions(node.builder, lengths[i], i, count + 1), theta.dtype());
    const Value length =
        size(node.builder, align ? max(lengths[i] - 1, 1) : lengths[i], at.dtype());
    columns.push_back(broadcast((align ? 2 * at : 2 * at + 1) / length - 1, column));
  }
  columns.push_back(full(node.builder, column, 1, theta.dtype()));
  const Value points = reshape(concat(columns, -1), {element_count(lengths), count + 1});
  const Value moved = matmul(points, transpose(theta, {0, 2, 1}));
  return convert(reshape(moved, joined({{theta.dim(0)}, lengths, {count}})), node[0].dtype());
}

// ---- Regions ----

// The taps of the samples in each bin of a region, along one axis. They are [bins, 1, samples, 1]
// for the rows and [1, bins, 1, samples] for the columns.
Taps region_taps(const Node& node, Value region, int64_t axis, const Dim& length) {
  const int64_t bins = node.integer(axis == 0 ? "output_height" : "output_width", 1);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const bool centred =
      node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value corners = region * node.real("spatial_scale", 1) - (centred ? 0.5 : 0);
  const Value start = component(corners, 1 - axis), zero = scalar_like(start, 0);
  Value extent = component(corners, 3 - axis) - start;
  if (!centred) extent = maximum(extent, scalar_like(extent, 1));
  const Value bin = extent / static_cast<double>(bins);
  const Dim wanted = ratio > 0 ? ratio : as_sizes(convert(ceil(bin), abstract::int64))[0];
  const Dim samples = max(wanted, 1);

  const auto real = [&](Value x) { return convert(x, start.dtype()); };
  const Value at = start + real(positions(node.builder, bins, axis, 4)) * bin +
                   (real(positions(node.builder, samples, axis + 2, 4)) + 0.5) * bin /
                       real(size(node.builder, samples));
  const Value end = real(size(node.builder, length));
  const Value counts = less_equal(scalar_like(at, -1), at) & less_equal(at, end) &
                       less(zero, real(size(node.builder, wanted)));
  Taps taps = taps_around(minimum(maximum(at, zero), end - 1), Filter::kLinear);
  for (auto& [position, weight] : taps) {
    position = nearest_inside(position, length);
    weight = select(counts, weight, zero);
  }
  return taps;
}

// One region at a time, since each has its own number of samples.
Value roi_align(const Node& node) {
  require_rank(node[0], 4, "the input");
  const Value images = move_axis(widened(node[0]), 1, -1);
  const bool average = node.choice("mode", {"avg", "max"}) == "avg";
  const auto pool_region = [&](const Values& slices) -> Values {
    const std::vector<Taps> axes{region_taps(node, slices[0], 0, images.dim(1)),
                                 region_taps(node, slices[0], 1, images.dim(2))};
    const Value bins = average ? reduce_mean(blend(images, slices[1], axes), {2, 3})
                               : reduce_max(blend(images, slices[1], axes, maximum), {2, 3});
    return {move_axis(squeeze(bins, {2, 3}), -1, 0)};
  };
  const Values regions{widened(node[1]), node[2]};
  return convert(scan(node.builder, node[1].dim(0), {}, regions, false, pool_region)[0],
                 node[0].dtype());
}

Value max_roi_pool(const Node& node) {
  const Value x = node[0];
  require_rank(x, 4, "the input");
  const Integers bins = node.integers("pooled_shape");
  if (bins.size() != 2) fail("pooled_shape must have 2 entries");
  const auto pool_region = [&](const Values& slices) -> Values {
    const Value region = slices[0], scaled = region * node.real("spatial_scale", 1);
    const Value corners = sign(scaled) * floor(abs(scaled) + 0.5);
    Value y = gather(x, {convert(component(region, 0), abstract::int64)}, 0);
    // Each turn pools the last axis, and moves it before the other.
    for (const int axis : {1, 0}) {
      const Value start = component(corners, 2 - axis), one = scalar_like(start, 1);
      const Value bin =
          maximum(component(corners, 4 - axis) - start + 1, one) / static_cast<double>(bins[axis]);
      const Value index = convert(positions(node.builder, bins[axis], 0, 3), start.dtype());
      const Value at = convert(iota(node.builder, y.dim(2)), start.dtype()) - start;
      const Value within = less_equal(floor(index * bin), at) & less(at, ceil((index + 1) * bin));
      const Value masked = select(within, unsqueeze(y, {1}), scalar_like(y, -INFINITY));
      y = squeeze(reduce_max(masked, {3}), {3});
    }
    return {select(equal(y, scalar_like(y, -INFINITY)), scalar_like(y, 0), y)};
  };
  return scan(node.builder, node[1].dim(0), {}, {widened(node[1])}, false, pool_region)[0];
}

// ---- Boxes ----

// Boxes as [..., 4]: their two least coordinates, and then their two greatest.
Value ordered_corners(Value boxes, bool centred) {
  const Value a = slice_axis(boxes, -1, 0, 2), b = slice_axis(boxes, -1, 2, 2);
  return concat(centred ? Values{a - b / 2, a + b / 2} : Values{minimum(a, b), maximum(a, b)}, -1);
}

Value intersection_over_union(Value a, Value b) {
  const auto area = [](Value low, Value high) {
    const Value sides = relu(slice_axis(high, -1, 2, 2) - slice_axis(low, -1, 0, 2));
    return component(sides, 0) * component(sides, 1);
  };
  const Value shared = area(maximum(a, b), minimum(a, b));
  return shared / (area(a, a) + area(b, b) - shared);
}

// Each turn keeps the best remaining box of every class of every image.
Value non_max_suppression(const Node& node) {
  Builder& builder = node.builder;
  const Value scores = node[1];
  require_rank(node[0], 3, "the boxes");
  require_rank(scores, 3, "the scores");
  builder.require(node[0].dim(1), Relation::kEqual, scores.dim(2), "each box needs a score");
  const Value limit = node.has(2) ? reshape(node[2], {}) : size(builder, 0);
  const Value most_overlap = node.has(3) ? reshape(node[3], {}) : scalar_like(scores, 0);
  const Value least_score = node.has(4) ? reshape(node[4], {}) : scalar_like(scores, -INFINITY);

  const Value order = argsort(scores, 2, /*descending=*/true), rank = iota(builder, scores.dim(2));
  const Value corners = ordered_corners(node[0], node.integer("center_point_box", 0));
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

constexpr Operator kVision[] = {
    {"AffineGrid", affine_grid},  {"GridSample", grid_sample},
    {"MaxRoiPool", max_roi_pool}, {"NonMaxSuppression", non_max_suppression},
    {"RoiAlign", roi_align},
};

}  // namespace

Family vision_operators() { return kVision; }

}  // namespace tenon::formats::onnx
