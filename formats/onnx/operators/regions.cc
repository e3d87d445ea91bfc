// Pooling in regions of interest.
#include <cmath>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

// The taps of the samples in each bin of a region, along one axis. They are [bins, 1, samples, 1]
// for the rows and [1, bins, 1, samples] for the columns.
Taps region_taps(const Node& node, Value region, int64_t axis, const Dim& length) {
  const int64_t bins = node.integer(axis == 0 ? "output_height" : "output_width", 1);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const bool centred =
      node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value corners = region * node.real("spatial_scale", 1) - (centred ? 0.5 : 0);
  const Value start = pick(corners, -1, 1 - axis), zero = scalar_like(start, 0);
  Value extent = pick(corners, -1, 3 - axis) - start;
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
  for (Tap& tap : taps) {
    tap.position = nearest_inside(tap.position, length);
    tap.weight = select(counts, tap.weight, zero);
    tap.counts = counts;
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
                               : reduce_max(greatest_weighted(images, slices[1], axes), {2, 3});
    return {move_axis(squeeze(bins, {2, 3}), -1, 0)};
  };
  // The gather refuses an image that is not in the batch.
  const Value owners = gather(iota(node.builder, images.dim(0)), {node[2]}, 0);
  const Values regions{widened(with_shape(node[1], {node[1].dim(0), 4}, "the regions")), owners};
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
    Value y = gather(x, {convert(pick(region, -1, 0), abstract::int64)}, 0);
    // Each turn pools the last axis, and moves it before the other.
    for (const int axis : {1, 0}) {
      const Value start = pick(corners, -1, 2 - axis), one = scalar_like(start, 1);
      const Value bin =
          maximum(pick(corners, -1, 4 - axis) - start + 1, one) / static_cast<double>(bins[axis]);
      const Value index = convert(positions(node.builder, bins[axis], 0, 3), start.dtype());
      const Value at = convert(iota(node.builder, y.dim(2)), start.dtype()) - start;
      const Value within = less_equal(floor(index * bin), at) & less(at, ceil((index + 1) * bin));
      const Value masked = select(within, unsqueeze(y, {1}), scalar_like(y, -INFINITY));
      y = squeeze(reduce_max(masked, {3}), {3});
    }
    return {select(equal(y, scalar_like(y, -INFINITY)), scalar_like(y, 0), y)};
  };
  const Value regions = widened(with_shape(node[1], {node[1].dim(0), 5}, "the regions"));
  return scan(node.builder, regions.dim(0), {}, {regions}, false, pool_region)[0];
}

constexpr Operator kRegions[] = {
    {"MaxRoiPool", max_roi_pool},
    {"RoiAlign", roi_align},
};

}  // namespace

Family region_operators() { return kRegions; }

}  // namespace tenon::formats::onnx
