// Convolution and pooling.
#include <algorithm>

#include "compiler/ops/rules.h"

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

Types infer_conv(const Application& call) {
  const Value weights = call[1];
  const int64_t groups = check_filters(call);
  require_equal(call, call[0].dim(1), weights.dim(1) * groups,
                "the input and the weights differ in channels");
  Shape shape = slid_shape(call, {weights.shape().begin() + 2, weights.shape().end()});
  shape[1] = weights.dim(0);
  return {Tensor(common_dtype(call.operands, Takes::kNumbers), shape)};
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

}  // namespace

constinit const Operation kConv{.word = word("conv"), .infer = infer_conv};

constinit const Operation kConvTranspose{.word = word("conv_transpose"),
                                         .infer = infer_conv_transpose,
                                         .decompose = decompose_conv_transpose};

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
};

Value conv(Value x, Value weights, const Window& window, int64_t groups) {
  return x.builder->apply(kConv, {x, weights}, attributes_of(window, {"groups", Dim(groups)}));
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
