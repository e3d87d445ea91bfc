// Convolutions of floats.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/interpolation.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

Value plus_channel_bias(Value y, Value bias) {
  if (!bias) return y;
  require_rank(bias, 1, "the bias");
  y.builder->require(bias.dim(0), Relation::kEqual, y.dim(1), "each channel needs one bias");
  return y + per_channel(bias, y.rank());
}

Value convolution(const Node& node) {
  const Sliding sliding = filter_sliding(node, node[0], node[1]);
  const Value y = conv(node[0], node[1], sliding.window, node.integer("group", 1));
  return plus_channel_bias(y, node.get(2));
}

Value transposed_convolution(const Node& node) {
  const Sliding sliding = filter_sliding(node, node[0], node[1]);
  const size_t axes = sliding.axes();
  const Integers extra = entries(node, "output_padding", axes, 0);
  const std::string mode = node.text("auto_pad", "NOTSET");
  // Some exporters put the batch and the channels in front.
  Shape wanted = as_dims(node.integers("output_shape", {}));
  if (wanted.size() == axes + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != axes) {
    fail("output_shape must have {} entries, but is {}", axes, str(wanted));
  }
  Window window = sliding.window;
  for (size_t i = 0; i < axes; ++i) {
    if (wanted.empty() && !mode.starts_with("SAME")) {
      window.high[i] -= extra[i];
      continue;
    }
    const Dim whole = (sliding.input[i] - 1) * window.strides[i] + sliding.span(i);
    const Dim length = wanted.empty() ? sliding.input[i] * window.strides[i] : wanted[i];
    const Dim cut = max(whole + extra[i] - length, 0);
    window.low[i] = floor_div(cut + (mode == "SAME_UPPER" ? 0 : 1), 2);
    window.high[i] = whole - window.low[i] - length;
  }
  const Value y = conv_transpose(node[0], node[1], window, node.integer("group", 1));
  return plus_channel_bias(y, node.get(2));
}

Value deformable_convolution(const Node& node) {
  const Value x = widened(node[0]), weights = widened(node[1]);
  const Sliding sliding = filter_sliding(node, x, weights);
  const int64_t groups = node.integer("group", 1), sets = node.integer("offset_group", 1);
  if (groups < 1 || sets < 1) fail("group and offset_group must be positive");
  const Shape output = sliding.output(), grid = joined({sliding.kernel, output});
  const Dim images = x.dim(0) * sets, area = element_count(sliding.kernel),
            pixels = element_count(output), depth = weights.dim(1) * area;

  // The channels that share their offsets are sampled as one image.
  const auto count = static_cast<int64_t>(sliding.axes());
  const auto per_tap = [&](size_t input, int64_t entries, std::string_view what) {
    const Shape shape = joined({{x.dim(0), sets * area * entries}, output});
    return reshape(widened(with_shape(node[input], shape, what)), {images, area, entries, pixels});
  };
  const Value offsets = per_tap(2, count, "the offsets");
  const Values taps = sliding.taps(node.builder);
  std::vector<Taps> axes;
  for (int64_t i = 0; i < std::ssize(taps); ++i) {
    const Value regular = broadcast(taps[i] - size(node.builder, sliding.window.low[i]), grid);
    const Value moved = convert(reshape(regular, {area, pixels}), x.dtype()) + pick(offsets, 2, i);
    axes.push_back(with_zeros_outside(taps_around(moved, Filter::kLinear), sliding.input[i]));
  }
  const Value split = reshape(x, joined({{images, floor_div(x.dim(1), sets)}, sliding.input}));
  Value samples = blend(move_axis(split, 1, -1), positions(node.builder, images, 0, 3), axes);
  if (node.has(4)) samples = samples * move_axis(per_tap(4, 1, "the mask"), 2, 3);

  const Value columns = reshape(move_axis(samples, -1, 1), {x.dim(0), groups, depth, pixels});
  const Value rows = reshape(weights, {groups, floor_div(weights.dim(0), groups), depth});
  const Value y = reshape(matmul(rows, columns), joined({{x.dim(0), weights.dim(0)}, output}));
  return convert(plus_channel_bias(y, node.has(3) ? widened(node[3]) : Value{}), node[0].dtype());
}

Value columns_to_image(const Node& node) {
  const Value x = node[0];
  require_rank(x, 3, "the input");
  const Sliding sliding(node, as_sizes(node[1]), as_sizes(node[2]));
  const Shape leading{x.dim(0), floor_div(x.dim(1), element_count(sliding.kernel))};
  Shape padded = leading;
  for (size_t i = 0; i < sliding.axes(); ++i) {
    padded.push_back(sliding.input[i] + sliding.window.low[i] + sliding.window.high[i]);
  }
  const Value sums = scatter(full(node.builder, padded, 0, x.dtype()),
                             reshape(x, joined({leading, sliding.kernel, sliding.output()})),
                             sliding.taps(node.builder), 2, "add");
  return slice(sums, joined({{0, 0}, sliding.window.low}), Shape(padded.size(), 1),
               joined({leading, sliding.input}));
}

Values causal_convolution(const Node& node) {
  const Value x = node[0], weights = node[1];
  require_rank(x, 3, "the input");
  const std::optional<int64_t> channels = weights.dim(0).constant();
  if (!channels) fail("the weights must have a fixed number of channels");
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1) fail("dilation must be positive, not {}", dilation);
  const Dim carried = (weights.dim(2) - 1) * dilation;
  const Shape state{x.dim(0), x.dim(1), carried};
  const Value past = node.has(3) ? with_shape(node[3], state, "past_state")
                                 : full(node.builder, state, 0, x.dtype());
  const Value all = concat({past, x}, 2);
  const Window window{.strides = {1}, .dilations = {dilation}, .low = {0}, .high = {0}};
  Value y = conv(widened(all), widened(weights), window, *channels);
  y = plus_channel_bias(y, node.has(2) ? widened(node[2]) : Value{});
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = silu(y);
  return {convert(y, x.dtype()), slice_axis(all, 2, x.dim(2), carried)};
}

// The standard's operator, but for channels that may come last. Its other layouts are for CUDA.
Values microsoft_causal_convolution(const Node& node) {
  for (const std::string_view name : {"state_update_capacity", "state_window", "state_length",
                                      "input_channel_offset", "input_channels"}) {
    node.refuse_option(name);
  }
  if (node.integer("ndim", 1) != 1) fail("an ndim other than 1 is not supported");
  if (node.integer("state_channels_last", -1) != -1)
    fail("the attribute state_channels_last is not supported");
  if (!node.integer("channels_last", 0)) return causal_convolution(node);

  const auto channels_first = [](Value x) {
    return move_axis(reshape(x, {x.dim(0), x.dim(1), element_count(axes_of(x, 2, x.rank()))}), 1,
                     2);
  };
  const Values inputs{channels_first(node[0]), node[1], node.get(2),
                      node.has(3) ? channels_first(node[3]) : Value{}};
  Values results = causal_convolution(Node(node.proto(), node.scope(), inputs, node.opset));
  for (Value& result : results) {
    result = reshape(move_axis(result, 2, 1), with_size(node[0].shape(), 1, result.dim(2)));
  }
  return results;
}

constexpr Operator kConvolutions[] = {
    {"CausalConvWithState", causal_convolution},
    {"Col2Im", columns_to_image},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"DeformConv", deformable_convolution},
    {"com.microsoft.CausalConvWithState", microsoft_causal_convolution},
};

}  // namespace

Family convolution_operators() { return kConvolutions; }

}  // namespace tenon::formats::onnx
