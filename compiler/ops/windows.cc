// Convolution and pooling.
#include <algorithm>
#include <cmath>

#include "compiler/ops/quantisation.h"
#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

Window window_of(const Application& call, size_t axes) {
  for (const std::string_view name : {"strides", "dilations"}) {
    for (const Dim& value : axes_attribute(call, name, axes)) {
      if (*value.constant() < 1) fail("{} must be positive", name);
    }
  }
  return {call.attributes.integers("strides"), call.attributes.integers("dilations"),
          axes_attribute(call, "low", axes), axes_attribute(call, "high", axes)};
}

// The shape of x after a window of this extent has slid over its last axes.
Shape slid_shape(const Application& call, const Shape& extent) {
  const Window window = window_of(call, extent.size());
  Shape shape = call[0].shape();
  for (size_t i = 0; i < extent.size(); ++i) {
    call.builder.require(1, Relation::kLessEqual, extent[i], "the window is empty");
    call.builder.require(0, Relation::kLessEqual, min(window.low[i], window.high[i]),
                         "the padding is negative");
    Dim& dim = shape[shape.size() - extent.size() + i];
    const Dim span = (extent[i] - 1) * window.dilations[i] + 1;
    dim = floor_div(dim + window.low[i] + window.high[i] - span, window.strides[i]) + 1;
    call.builder.require(0, Relation::kLessEqual, dim,
                         "the window is larger than the padded input");
  }
  return shape;
}

int64_t check_filters(const Application& call) {
  require_least_rank(call[0], 3, "x");
  require_rank(call[1], call[0].rank(), "the weights");
  const int64_t groups = call.attributes.integer("groups");
  if (groups < 1) fail("groups must be positive");
  require_equal(call, mod(call[1].dim(0), groups), 0, "the groups do not divide the weights");
  return groups;
}

Shape convolved_shape(const Application& call) {
  const Value weights = call[1];
  const int64_t groups = check_filters(call);
  require_equal(call, call[0].dim(1), weights.dim(1) * groups,
                "the input and the weights differ in channels");
  Shape shape = slid_shape(call, {weights.shape().begin() + 2, weights.shape().end()});
  shape[1] = weights.dim(0);
  return shape;
}

Types infer_conv(const Application& call) {
  const Shape shape = convolved_shape(call);
  return {Tensor(common_dtype(call.operands, Takes::kNumbers), shape)};
}

Types infer_conv_integer(const Application& call) {
  const Shape shape = convolved_shape(call);
  for (const int side : {0, 1}) {
    const DType dtype = common_dtype(Values{call[side], call[side + 2]}, Takes::kIntegers);
    if (dtype.bits != 8) fail("takes i8 or u8, not {}", name(dtype));
  }
  require_rank(call[2], 0, "the input's zero point");
  require_broadcasts(call.builder, call[3].shape(), {shape[1]});
  return {Tensor(abstract::int32, shape)};
}

Value decompose_conv_integer(const Application& call) {
  const auto wide = [&](int i) { return convert(call[i], abstract::int32); };
  Shape by_feature(call[1].rank(), 1);
  by_feature[0] = element_count(call[3].shape());
  const Value x = wide(0) - wide(2);
  return call.builder.apply(kConv, {x, wide(1) - reshape(wide(3), by_feature)}, call.attributes);
}

Types infer_conv_transpose(const Application& call) {
  const Value weights = call[1];
  Shape shape = call[0].shape();
  const int64_t groups = check_filters(call);
  require_equal(call, shape[1], weights.dim(0), "the input and the weights differ in channels");
  shape[1] = weights.dim(1) * groups;
  const Window window = window_of(call, shape.size() - 2);
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    Dim& dim = shape[i + 2];
    call.builder.require(1, Relation::kLessEqual, min(dim, weights.dim(i + 2)), "an axis is empty");
    dim = (dim - 1) * window.strides[i] + (weights.dim(i + 2) - 1) * window.dilations[i] + 1 -
          window.low[i] - window.high[i];
    call.builder.require(0, Relation::kLessEqual, dim, "more is cut than the result has");
  }
  return {Tensor(common_dtype(call.operands, Takes::kNumbers), shape)};
}

// A plain convolution of x, spread out by the strides, with the weights flipped.
Value decompose_conv_transpose(const Application& call) {
  const Value x = call[0];
  Value weights = call[1];
  const int64_t groups = call.attributes.integer("groups"), axes = x.rank() - 2;
  const Window window = window_of(call, axes);
  Shape low(2), high(2);
  Integers interior(2);
  for (int64_t i = 0; i < axes; ++i) {
    const Dim extent = weights.dim(i + 2), reach = (extent - 1) * window.dilations[i];
    low.push_back(reach - window.low[i]);
    high.push_back(reach - window.high[i]);
    interior.push_back(window.strides[i] - 1);
    weights = slice_axis(weights, i + 2, extent - 1, extent, -1);
  }
  Shape split = weights.shape(), swapped = split;
  split[0] = swapped[1] = floor_div(weights.dim(0), groups);
  split.insert(split.begin(), groups);
  swapped[0] = weights.dim(1) * groups;
  weights = reshape(move_axis(reshape(weights, split), 2, 1), swapped);
  const Window plain{Integers(axes, 1), window.dilations, Shape(axes), Shape(axes)};
  return conv(pad(x, scalar_like(x, 0), low, high, interior), weights, plain, groups);
}

Attributes attributes_of(const Window& window, Attribute last) {
  return {{"strides", as_dims(window.strides)},
          {"dilations", as_dims(window.dilations)},
          {"low", window.low},
          {"high", window.high},
          std::move(last)};
}

// The transpose of a convolution with respect to its input, of this shape.
Value spread_back(Value cotangent, Value weights, Window window, int64_t groups,
                  const Shape& shape) {
  for (size_t i = 0; i < window.strides.size(); ++i) {
    const Dim reach = (cotangent.dim(i + 2) - 1) * window.strides[i] +
                      (weights.dim(i + 2) - 1) * window.dilations[i] + 1;
    window.high[i] = reach - window.low[i] - shape[i + 2];
  }
  return conv_transpose(cotangent, weights, window, groups);
}

Value transpose_conv(const Transposition& t) {
  const int64_t groups = t.attributes.integer("groups"), rank = t.cotangent.rank();
  Window window = window_of(t, rank - 2);
  if (t.operand == 0) return spread_back(t.cotangent, t[1], window, groups, t.shape());
  // The cotangent slides over x as the weights did, with the batch in the role of the channels.
  Shape split = t[0].shape(), swapped = split;
  split[1] = swapped[0] = t.shape()[1];
  split.insert(split.begin() + 1, groups);
  swapped[1] = split[0] * groups;
  Integers order = range(rank + 1);
  std::swap(order[0], order[2]);
  std::swap(window.strides, window.dilations);
  const Value x = reshape(transpose(reshape(t[0], split), order), swapped);
  const Value all = move_axis(conv(x, move_axis(t.cotangent, 0, 1), window, groups), 0, 1);
  return slice(all, Shape(rank, 0), Shape(rank, 1), t.shape());
}

// With shared weights, the batch joins that of x.
Value batch_conv(const Batching& b) {
  if (!b.only_first()) return {};
  Shape shape = b.shape(0);
  const Dim batch = shape[0];
  shape[0] *= b.size;
  const Value merged = b.apply({reshape(b[0], shape), b[1]});
  shape = merged.shape();
  shape[0] = batch;
  return reshape(merged, prepended(b.size, shape));
}

// x with all the axes before its last `spatial` ones as one.
Value as_planes(Value x, size_t spatial) {
  const auto first = x.shape().end() - spatial;
  return reshape(
      x, prepended(element_count(Shape(x.shape().begin(), first)), {first, x.shape().end()}));
}

// A maximum has the tangent of the first element of its window that attains it.
Value derive_pool(const Derivation& d) {
  if (d.attributes.text("combine") == "add") return linear(d);
  const Shape& extent = d.attributes.dims("window");
  const int64_t spatial = std::ssize(extent);
  const Window window = window_of(d, spatial);
  const auto padded = [&](Value x, double value) {
    return pad(as_planes(x, spatial), scalar_like(x, value), prepended(0, window.low),
               prepended(0, window.high));
  };
  const Value x = padded(d[0], -INFINITY);
  // Positions in a flattened plane: where each window starts, and its elements from there.
  Value starts = size(d.builder, 0), offsets = starts;
  for (int64_t i = 0; i < spatial; ++i) {
    const auto extend = [&](Value outer, const Dim& count, int64_t step) {
      const Value row = unsqueeze(outer * size(d.builder, x.dim(i + 1)), {-1});
      return row + iota(d.builder, count) * size(d.builder, step);
    };
    starts = extend(starts, d.result.dim(i - spatial), window.strides[i]);
    offsets = extend(offsets, extent[i], window.dilations[i]);
  }
  starts = reshape(starts, {element_count(starts.shape()), 1});
  offsets = reshape(offsets, {element_count(extent)});
  const Shape flat{x.dim(0), element_count(Shape(x.shape().begin() + 1, x.shape().end()))};
  const Value best = argmax(gather(reshape(x, flat), {starts + offsets}, 1), 2);
  const Values positions{unsqueeze(iota(d.builder, flat[0]), {1, 2}),
                         starts + gather(offsets, {best}, 0)};
  return reshape(gather(reshape(padded(d.tangents[0], 0), flat), positions, 0), d.result.shape());
}

// A sum over windows is a convolution with ones.
Value transpose_pool(const Transposition& t) {
  const Shape& extent = t.attributes.dims("window");
  if (extent.empty()) return t.cotangent;
  const Value planes = unsqueeze(as_planes(t.cotangent, extent.size()), {1});
  const Value ones = full(t.builder, prepended(1, prepended(1, extent)), 1, planes.dtype());
  const Shape shape =
      prepended(planes.dim(0), prepended(1, {t.shape().end() - extent.size(), t.shape().end()}));
  return reshape(spread_back(planes, ones, window_of(t, extent.size()), 1, shape), t.shape());
}

}  // namespace

constinit const Operation kConv{
    .word = word("conv"),
    .infer = infer_conv,
    .derivative = bilinear,
    .transpose = transpose_conv,
    .batch = batch_conv,
};

constinit const Operation kConvInteger{
    .word = word("conv_integer"),
    .infer = infer_conv_integer,
    .decompose = decompose_conv_integer,
};

constinit const Operation kConvTranspose{
    .word = word("conv_transpose"),
    .infer = infer_conv_transpose,
    .decompose = decompose_conv_transpose,
    .batch = batch_conv,
};

constinit const Operation kPool{
    .word = word("pool"),
    .infer = [](const Application& call) -> Types {
      const std::string& combine = call.attributes.text("combine");
      if (combine != "max" && combine != "add")
        fail("combine must be \"max\" or \"add\", not \"{}\"", combine);
      const Shape& extent = call.attributes.dims("window");
      require_least_rank(call[0], extent.size(), "x");
      return {Tensor(common_dtype(call.operands, Takes::kNumbers), slid_shape(call, extent))};
    },
    .derivative = derive_pool,
    .transpose = transpose_pool,
    .batch = over_leading_axes,
};

Value conv(Value x, Value weights, const Window& window, int64_t groups) {
  return x.builder->apply(kConv, {x, weights}, attributes_of(window, {"groups", Dim(groups)}));
}

Value conv_integer(Value x, Value weights, Value x_zero, Value weights_zero, const Window& window,
                   int64_t groups) {
  return x.builder->apply(kConvInteger, {x, weights, x_zero, weights_zero},
                          attributes_of(window, {"groups", Dim(groups)}));
}

Value conv_transpose(Value x, Value weights, const Window& window, int64_t groups) {
  return x.builder->apply(kConvTranspose, {x, weights},
                          attributes_of(window, {"groups", Dim(groups)}));
}

Value pool(Value x, const Integers& extent, const Window& window, std::string combine) {
  Attributes attributes = attributes_of(window, {"combine", std::move(combine)});
  attributes.insert(attributes.begin(), {"window", as_dims(extent)});
  return x.builder->apply(kPool, {x}, attributes);
}

}  // namespace tenon::compiler
