// Resize and Upsample, one axis after another. Coordinates are worked out in float64, so that one
// which lies exactly on a pixel, or halfway between two, is seen to.
#include <algorithm>
#include <cmath>

#include "compiler/ops/images.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"

namespace tenon::formats::onnx {
namespace {

// How one axis changes. The scale is `grown / base`, kept apart so that it is exact.
struct ResizedAxis {
  int64_t axis;
  Dim from, to;
  Value grown, base;
  Value crop_start, crop_end;
};

Value real_size(const Node& node, const Dim& length) {
  return size(node.builder, length, abstract::float64);
}

Value entry_at(Value vector, int64_t i) { return reshape(slice_axis(vector, 0, i, 1), {}); }

Dim rounded_down(Value real) { return as_sizes(convert(floor(real), abstract::int64))[0]; }

bool is_legacy_resize(const Node& node) { return node.op_type() == "Upsample" || node.opset < 11; }

bool is_given(const Node& node, size_t input) {
  return node.has(input) && element_count(node[input].shape()) != 0;
}

std::string_view coordinate_mode(const Node& node) {
  if (is_legacy_resize(node)) return "asymmetric";
  return node.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

// The length stays an expression for the usual scales, which are whole numbers of 256ths.
Dim scaled_length(const Dim& length, Value scale) {
  if (const std::optional<double> known = known_scalar(scale)) {
    if (!(*known > 0 && *known < 0x1p32)) fail("a scale must be positive, not {}", *known);
    const double steps = *known * 256;
    if (steps == std::floor(steps)) return floor_div(length * static_cast<int64_t>(steps), 256);
  }
  return rounded_down(size(*scale.builder, length, scale.dtype()) * scale);
}

Value given_scales(const Node& node) {
  if (!is_legacy_resize(node)) return is_given(node, 2) && !is_given(node, 3) ? node[2] : Value{};
  if (node.opset >= 9) return node[1];
  const Reals scales = node.opset >= 7
                           ? node.reals("scales")
                           : Reals{1, 1, node.real("height_scale"), node.real("width_scale")};
  const Constant wide = Constant::copy_of(abstract::float64, {std::ssize(scales)}, scales.data());
  return convert(node.builder.constant(wide), abstract::float32);
}

void keep_aspect_ratio(const Node& node, std::vector<ResizedAxis>& resized) {
  const std::string_view policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  Value scale;
  for (const ResizedAxis& each : resized) {
    const Value own = each.grown / each.base;
    scale = !scale ? own : policy == "not_larger" ? minimum(scale, own) : maximum(scale, own);
  }
  for (ResizedAxis& each : resized) {
    each.to = rounded_down(scale * each.base + 0.5);
    each.grown = scale;
    each.base = scalar_like(scale, 1);
  }
}

std::vector<ResizedAxis> resized_axes(const Node& node) {
  const Value x = node[0], scales = given_scales(node);
  if (!scales && !is_given(node, 3)) fail("needs either scales or sizes");
  const Integers axes = node.integers("axes", range(x.rank()));
  const Value targets = scales ? scales : node[3];
  const int64_t count = std::ssize(axes);
  require_rank(targets, 1, "scales or sizes");
  node.builder.require(targets.dim(0), Relation::kEqual, count,
                       "each axis needs one scale or size");
  const Shape lengths = scales ? Shape() : as_sizes(reshape(targets, {count}));
  std::vector<ResizedAxis> resized;
  for (int64_t i = 0; i < count; ++i) {
    ResizedAxis& each = resized.emplace_back(ResizedAxis{normalise_axis(axes[i], x.rank())});
    each.from = x.dim(each.axis);
    each.to = scales ? scaled_length(each.from, entry_at(scales, i)) : lengths[i];
    each.grown =
        scales ? convert(entry_at(scales, i), abstract::float64) : real_size(node, each.to);
    each.base = real_size(node, scales ? 1 : each.from);
    if (coordinate_mode(node) == "tf_crop_and_resize") {
      each.crop_start = convert(entry_at(node[1], i), abstract::float64);
      each.crop_end = convert(entry_at(node[1], count + i), abstract::float64);
    }
  }
  if (!scales) keep_aspect_ratio(node, resized);
  return resized;
}

bool changes_nothing(const ResizedAxis& each) {
  const std::optional<double> grown = known_scalar(each.grown);
  const bool unscaled = each.grown == each.base || (grown && grown == known_scalar(each.base));
  const bool uncropped =
      !each.crop_start || (known_scalar(each.crop_start) == 0 && known_scalar(each.crop_end) == 1);
  return each.from == each.to && unscaled && uncropped;
}

// Where each pixel of the result lies in the input.
Value source_coordinates(const Node& node, const ResizedAxis& each) {
  const std::string_view mode = coordinate_mode(node);
  const Value at = convert(iota(node.builder, each.to), abstract::float64);
  const Value from = real_size(node, each.from), to = real_size(node, each.to);
  const auto unscaled = [&](Value x) { return x * each.base / each.grown; };
  if (mode == "asymmetric") return unscaled(at);
  if (mode == "tf_half_pixel_for_nn") return unscaled(at + 0.5);
  const Value centred = unscaled(at + 0.5) - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "half_pixel_symmetric") return centred + (from - unscaled(to)) / 2;
  const Value single = equal(to, scalar_like(to, 1)), zero = scalar_like(to, 0);
  if (mode == "pytorch_half_pixel") return select(single, zero, centred);
  // The last output lies on the last input, even if the scaled length had to be rounded down.
  const Value spread = at * (from - 1) / (to - 1);
  if (mode == "align_corners") return select(single, zero, spread);
  return each.crop_start * (from - 1) +
         (each.crop_end - each.crop_start) * select(single, (from - 1) / 2, spread);
}

Value nearest_pixels(const Node& node, const ResizedAxis& each, Value at) {
  if (is_legacy_resize(node)) return select(less(each.grown, each.base), ceil(at), floor(at));
  const std::string_view mode =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (mode == "round_prefer_floor") return ceil(at - 0.5);
  if (mode == "round_prefer_ceil") return floor(at + 0.5);
  return mode == "floor" ? floor(at) : ceil(at);
}

// A vector, shaped so that it lines up with an axis of x.
Value aligned_with(Value vector, Value x, int64_t axis) {
  Shape shape = vector.shape();
  shape.insert(shape.end(), x.rank() - 1 - axis, 1);
  return reshape(vector, shape);
}

Value filtered(const Node& node, Value x, const ResizedAxis& each, Value at, bool cubic) {
  // To shrink without aliasing, the filter widens as much as the image narrows.
  const bool antialias = node.integer("antialias", 0);
  const Value one = scalar_like(at, 1);
  const Value narrowing = antialias ? minimum(each.grown / each.base, one) : one;
  const Dim reach = rounded_down(ceil((cubic ? 2 : 1) / narrowing)), count = 2 * reach;
  at = unsqueeze(at, {1});
  const Value pixels = convert(floor(at), abstract::int64) +
                       (iota(node.builder, count) - size(node.builder, reach - 1));
  const Value distance = abs(convert(pixels, abstract::float64) - at) * narrowing;
  Value weights =
      cubic ? cubic_weight(distance, node.real("cubic_coeff_a", -0.75)) : linear_weight(distance);
  const bool exclude = node.integer("exclude_outside", 0);
  if (exclude) weights = weights * convert(is_inside(pixels, each.from), weights.dtype());
  if (exclude || antialias) weights = weights / reduce_sum(weights, {1});
  return resample(x, nearest_inside(pixels, each.from), convert(weights, x.dtype()), each.axis);
}

// A later axis costs more for each element, so its turn comes while the tensor is small.
std::vector<ResizedAxis> in_cheapest_order(std::vector<ResizedAxis> resized) {
  std::ranges::sort(resized, {}, [](const ResizedAxis& each) {
    const bool shrinks = proves_less_equal(each.to, each.from);
    return std::pair(!shrinks, shrinks ? each.axis : -each.axis);
  });
  return resized;
}

Value resize(const Node& node) {
  const std::string_view mode = node.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const DType dtype = node[0].dtype();
  Value x = node[0], outside;
  if (mode != "nearest") x = is_floating(dtype) ? widened(x) : convert(x, abstract::float32);
  for (const ResizedAxis& each : in_cheapest_order(resized_axes(node))) {
    if (changes_nothing(each)) continue;
    node.builder.require(min(each.to, 1), Relation::kLessEqual, each.from,
                         "an empty axis has nothing to stretch");
    const Value at = source_coordinates(node, each);
    if (mode == "nearest") {
      const Value pixels = convert(nearest_pixels(node, each, at), abstract::int64);
      x = gather(x, {nearest_inside(pixels, each.from)}, each.axis);
    } else {
      x = filtered(node, x, each, at, mode == "cubic");
    }
    if (!each.crop_start) continue;
    const Value beyond = less(at, scalar_like(at, 0)) | less(real_size(node, each.from - 1), at);
    const Value along = aligned_with(beyond, x, each.axis);
    outside = outside ? outside | along : along;
  }
  if (outside) x = select(outside, scalar_like(x, node.real("extrapolation_value", 0)), x);
  return convert(is_floating(dtype) || x.dtype() == dtype ? x : round(x), dtype);
}

constexpr Operator kResizes[] = {{"Resize", resize}, {"Upsample", resize}};

}  // namespace

Family resize_operators() { return kResizes; }

}  // namespace tenon::formats::onnx
