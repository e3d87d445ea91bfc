// Sampling on grids.
#include <cmath>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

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
  node.builder.require(grid.dim(0), Relation::kEqual, x.dim(0), "each image needs one grid");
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
    const Value unit = pick(grid, -1, count - 1 - i) + 1;
    const Value length = size(node.builder, lengths[i], x.dtype());
    Taps taps = taps_around(align ? unit / 2 * (length - 1) : (unit * length - 1) / 2, filter);
    if (padding == "zeros") taps = with_zeros_outside(taps, lengths[i]);
    for (Tap& tap : taps) {
      if (padding == "border") tap.position = nearest_inside(tap.position, lengths[i]);
      if (padding == "reflection") tap.position = reflected_inside(tap.position, lengths[i], align);
    }
    axes.push_back(taps);
  }
  const Value batch = positions(node.builder, grid.dim(0), 0, count + 1);
  return convert(move_axis(blend(move_axis(x, 1, -1), batch, axes), -1, 1), node[0].dtype());
}

Value affine_grid(const Node& node) {
  const Shape whole = as_sizes(node[1]);
  if (whole.size() != 4 && whole.size() != 5) fail("size must have 4 or 5 entries");
  const Shape lengths(whole.begin() + 2, whole.end()), plane = joined({{1}, lengths});
  const int64_t count = std::ssize(lengths);
  node.builder.require(node[0].dim(0), Relation::kEqual, whole[0], "each image needs one theta");
  const Value theta = widened(with_shape(node[0], {node[0].dim(0), count, count + 1}, "theta"));
  const bool align = node.integer("align_corners", 0);
  Values coordinates;
  for (int64_t i = count; i-- > 0;) {
    const Value at = convert(positions(node.builder, lengths[i], i, count), theta.dtype());
    const Value length =
        size(node.builder, align ? max(lengths[i] - 1, 1) : lengths[i], at.dtype());
    coordinates.push_back(broadcast((align ? 2 * at : 2 * at + 1) / length - 1, plane));
  }
  coordinates.push_back(full(node.builder, plane, 1, theta.dtype()));
  const Value points = reshape(concat(coordinates, 0), {count + 1, element_count(lengths)});
  const Value moved = transpose(matmul(theta, points), {0, 2, 1});
  return convert(reshape(moved, joined({{theta.dim(0)}, lengths, {count}})), node[0].dtype());
}

constexpr Operator kGrids[] = {
    {"AffineGrid", affine_grid},
    {"GridSample", grid_sample},
};

}  // namespace

Family grid_operators() { return kGrids; }

}  // namespace tenon::formats::onnx
