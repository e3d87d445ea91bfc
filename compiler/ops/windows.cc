// Convolution and pooling.
#include <algorithm>
#include <cmath>

#include "compiler/ops/gradients.h"
#include "compiler/ops/phases.h"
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

Value decompose_conv_transpose(const Application& call) {
  return as_plain_convolutions(call[0], call[1], window_of(call, call[0].rank() - 2),
                               call.attributes.integer("groups"));
}

Shape extent_of(const Shape& weights) { return {weights.begin() + 2, weights.end()}; }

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
  return conv_weight_gradient(t[0], t.cotangent, extent_of(t.shape()), window, groups);
}

Value transpose_conv_transpose(const Transposition& t) {
  const int64_t groups = t.attributes.integer("groups"), axes = t.cotangent.rank() - 2;
  Window window = window_of(t, axes);
  Shape before(2), after(2);
  for (int64_t i = 0; i < axes; ++i) {
    before.push_back(min(window.low[i], 0));
    after.push_back(min(window.high[i], 0));
    window.low[i] = max(window.low[i], 0);
    window.high[i] = max(window.high[i], 0);
  }
  const Value image = pad(t.cotangent, scalar_like(t.cotangent, 0), before, after);
  if (t.operand == 0) return conv(image, t[1], window, groups);
  return conv_weight_gradient(image, t[0], extent_of(t.shape()), window, groups);
}

Types infer_conv_weight_gradient(const Application& call) {
  const Value x = call[0], cotangent = call[1];
  require_least_rank(x, 3, "x");
  require_rank(cotangent, x.rank(), "the cotangent");
  const int64_t groups = call.attributes.integer("groups");
  if (groups < 1) fail("groups must be positive");
  for (const Value& each : call.operands)
    require_equal(call, mod(each.dim(1), groups), 0, "the groups do not divide the channels");
  const Shape& extent = axes_attribute(call, "window", x.rank() - 2);
  Shape slid = slid_shape(call, extent);
  slid[1] = cotangent.dim(1);
  require_cotangent(call, cotangent, slid);
  return {Tensor(common_dtype(call.operands, Takes::kFloats),
                 prepended(cotangent.dim(1), prepended(floor_div(x.dim(1), groups), extent)))};
}

// The cotangent slides over x as the weights did, with the batch in the role of the channels.
Value decompose_conv_weight_gradient(const Application& call) {
  const int64_t groups = call.attributes.integer("groups"), rank = call[0].rank();
  const Dim channels = floor_div(call[0].dim(1), groups);
  Window window = window_of(call, rank - 2);
  std::swap(window.strides, window.dilations);
  Shape split = call[0].shape(), swapped = split;
  split[1] = swapped[0] = channels;
  split.insert(split.begin() + 1, groups);
  swapped[1] = split[0] * groups;
  Integers order = range(rank + 1);
  std::swap(order[0], order[2]);
  const Value x = reshape(transpose(reshape(call[0], split), order), swapped);
  const Value all = move_axis(conv(x, move_axis(call[1], 0, 1), window, groups), 0, 1);
  return slice(all, Shape(rank, 0), Shape(rank, 1),
               prepended(call[1].dim(1), prepended(channels, call.attributes.dims("window"))));
}

Value transpose_conv_weight_gradient(const Transposition& t) {
  const int64_t groups = t.attributes.integer("groups");
  const Window window = window_of(t, t.cotangent.rank() - 2);
  return t.operand == 0 ? spread_back(t[1], t.cotangent, window, groups, t.shape())
                        : conv(t[0], t.cotangent, window, groups);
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

// The first element of each window that attains its maximum, in planes that hold their padding.
class WindowMaxima {
 public:
  WindowMaxima(const Application& call, const Shape& pooled)
      : spatial_(std::ssize(call.attributes.dims("window"))), window_(window_of(call, spatial_)) {
    Builder& builder = call.builder;
    const Shape& extent = call.attributes.dims("window");
    const Value x = padded(call[0], -INFINITY);
    planes_ = x.shape();
    flat_ = {x.dim(0), element_count(Shape(planes_.begin() + 1, planes_.end()))};
    // Positions in a flattened plane: where each window starts, and its elements from there.
    Value starts = size(builder, 0), offsets = starts;
    for (int64_t i = 0; i < spatial_; ++i) {
      const auto extend = [&](Value outer, const Dim& count, int64_t step) {
        const Value row = unsqueeze(outer * size(builder, x.dim(i + 1)), {-1});
        return row + iota(builder, count) * size(builder, step);
      };
      starts = extend(starts, pooled.end()[i - spatial_], window_.strides[i]);
      offsets = extend(offsets, extent[i], window_.dilations[i]);
    }
    starts = reshape(starts, {element_count(starts.shape()), 1});
    offsets = reshape(offsets, {element_count(extent)});
    const Value best = argmax(gather(reshape(x, flat_), {starts + offsets}, 1), 2);
    positions_ = {unsqueeze(iota(builder, flat_[0]), {1, 2}), starts + gather(offsets, {best}, 0)};
  }

  Value take(Value x) const { return gather(reshape(padded(x, 0), flat_), positions_, 0); }

  // The transpose of `take`.
  Value put(Value parts, const Shape& shape) const {
    const Value zeros = full(*parts.builder, flat_, 0, parts.dtype());
    const Value sums = scatter(zeros, reshape(parts, positions_[1].shape()), positions_, 0, "add");
    const Shape inner = prepended(flat_[0], {shape.end() - spatial_, shape.end()});
    return reshape(
        slice(reshape(sums, planes_), prepended(0, window_.low), Shape(spatial_ + 1, 1), inner),
        shape);
  }

 private:
  Value padded(Value x, double value) const {
    return pad(as_planes(x, spatial_), scalar_like(x, value), prepended(0, window_.low),
               prepended(0, window_.high));
  }

  int64_t spatial_;
  Window window_;
  Shape planes_, flat_;
  Values positions_;
};

Value derive_pool(const Derivation& d) {
  if (d.attributes.text("combine") == "add") return linear(d);
  return reshape(WindowMaxima(d, d.result.shape()).take(d.tangents[0]), d.result.shape());
}

Values pull_back_pool(const Pullback& p) {
  if (p.attributes.text("combine") == "add") return {};
  const Integers extent = p.attributes.integers("window");
  return {max_pool_gradient(p[0], p.cotangent, extent, window_of(p, extent.size()))};
}

// A sum over windows is a convolution with ones. Each channel, if there are any, is a group.
Value transpose_pool(const Transposition& t) {
  const Shape& extent = t.attributes.dims("window");
  if (extent.empty()) return t.cotangent;
  const bool has_channels = t.shape().size() == extent.size() + 2;
  const int64_t groups =
      std::max<int64_t>(1, has_channels ? t.shape()[1].constant().value_or(1) : 1);
  const Value image =
      groups > 1 ? t.cotangent : unsqueeze(as_planes(t.cotangent, extent.size()), {1});
  const Value ones = full(t.builder, prepended(groups, prepended(1, extent)), 1, image.dtype());
  const Shape shape = prepended(
      image.dim(0), prepended(groups, {t.shape().end() - extent.size(), t.shape().end()}));
  return reshape(spread_back(image, ones, window_of(t, extent.size()), groups, shape), t.shape());
}

Types infer_max_pool_gradient(const Application& call) {
  const Shape& extent = call.attributes.dims("window");
  require_least_rank(call[0], extent.size(), "x");
  require_cotangent(call, call[1], slid_shape(call, extent));
  return {Tensor(common_dtype(call.operands, Takes::kFloats), call[0].shape())};
}

Value decompose_max_pool_gradient(const Application& call) {
  const WindowMaxima maxima(call, call[1].shape());
  return convert(maxima.put(widened(call[1]), call[0].shape()), call[0].dtype());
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
    .derivative = bilinear,
    .transpose = transpose_conv_transpose,
    .batch = batch_conv,
};

constinit const Operation kConvWeightGradient{
    .word = word("conv_weight_gradient"),
    .infer = infer_conv_weight_gradient,
    .decompose = decompose_conv_weight_gradient,
    .derivative = bilinear,
    .transpose = transpose_conv_weight_gradient,
    .batch = in_turn,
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
    .pullback = pull_back_pool,
    .batch = over_leading_axes,
};

constinit const Operation kMaxPoolGradient{
    .word = word("max_pool_gradient"),
    .infer = infer_max_pool_gradient,
    .decompose = decompose_max_pool_gradient,
    .batch =
        [](const Batching& b) {
          return b.apply({b.lifted(0), b.lifted(1)});
        },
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

Value conv_weight_gradient(Value x, Value cotangent, const Shape& extent, const Window& window,
                           int64_t groups) {
  Attributes attributes = attributes_of(window, {"groups", Dim(groups)});
  attributes.insert(attributes.begin(), {"window", extent});
  return x.builder->apply(kConvWeightGradient, {x, cotangent}, attributes);
}

Value max_pool_gradient(Value x, Value cotangent, const Integers& extent, const Window& window) {
  Attributes attributes = attributes_of(window, {"window", as_dims(extent)});
  std::rotate(attributes.begin(), attributes.end() - 1, attributes.end());
  return x.builder->apply(kMaxPoolGradient, {x, cotangent}, attributes);
}

}  // namespace tenon::compiler
