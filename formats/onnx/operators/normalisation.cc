// Normalisations. Their statistics are taken in float32 or wider.
#include "compiler/ops/images.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

double epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

Values batch_normalisation(const Node& node) {
  const Value x = widened(node[0]);
  // Without `spatial`, of old opsets, each position has statistics of its own.
  const Shape sizes =
      x.rank() == 1 ? Shape{1} : axes_of(x, 1, node.integer("spatial", 1) ? 2 : x.rank());
  const auto parameter = [&](int i) {
    const Value given = with_shape(node[i], sizes, "each of scale, B, mean and var");
    return per_channel(convert(given, x.dtype()), x.rank());
  };
  const auto factor = [&](Value variance) {
    return parameter(1) / sqrt(variance + epsilon_of(node));
  };
  const bool trains = node.opset >= 14 ? node.integer("training_mode", 0)
                                       : node.wants(1) && !node.integer("is_test", 0);
  if (!trains) {
    const Value scale = factor(parameter(4)), shift = parameter(2) - parameter(3) * scale;
    return {convert(x * scale + shift, node[0].dtype())};
  }
  Integers axes{0};
  for (int axis = 2; axis < x.rank() && node.integer("spatial", 1); ++axis) axes.push_back(axis);
  const Value mean = reduce_mean(x, axes), centred = x - mean;
  const Value variance = reduce_mean(centred * centred, axes);
  const double momentum = node.real("momentum", 0.9F);
  const auto like = [&](Value statistic, int i) {
    return convert(reshape(statistic, node[i].shape()), node[i].dtype());
  };
  const auto running = [&](Value statistic, int i) {
    return like(parameter(i) * momentum + statistic * (1 - momentum), i);
  };
  return {convert(centred * factor(variance) + parameter(2), node[0].dtype()), running(mean, 3),
          running(variance, 4), like(mean, 3), like(variance, 4)};
}

// x[batch, channels, ...], with a scale and a bias for each of `parts` runs of channels.
Value normalised_groups(const Node& node, int64_t groups, const Dim& parts) {
  const Value x = at_precision(node, "stash_type", node[0]);
  const auto parameter = [&](size_t input, std::string_view what) {
    const Value given = unsqueeze(convert(with_shape(node[input], {parts}, what), x.dtype()), {1});
    return reshape(broadcast(given, {parts, floor_div(x.dim(1), max(parts, 1))}), {x.dim(1)});
  };
  const Value scale = parameter(1, "the scale"), bias = parameter(2, "the bias");
  return convert(group_norm(x, scale, bias, groups, epsilon_of(node)), node[0].dtype());
}

Value instance_normalisation(const Node& node) {
  require_least_rank(node[0], 2, "the input");
  require_rank(node[1], 1, "the scale");
  const Dim channels = node[0].dim(1).constant() ? node[0].dim(1) : node[1].dim(0);
  if (channels.constant() > 0) return normalised_groups(node, *channels.constant(), channels);

  // The number of groups must be known, so each channel becomes an image.
  const Value x = widened(node[0]);
  const Value planes = reshape(x, {x.dim(0) * x.dim(1), 1, element_count(axes_of(x, 2, x.rank()))});
  const auto only = [&](double value) { return full(node.builder, {1}, value, x.dtype()); };
  const auto parameter = [&](size_t input, std::string_view what) {
    return per_channel(convert(with_shape(node[input], {x.dim(1)}, what), x.dtype()), x.rank());
  };
  const Value normal = group_norm(planes, only(1), only(0), 1, epsilon_of(node));
  const Value scaled = reshape(normal, x.shape()) * parameter(1, "the scale");
  return convert(scaled + parameter(2, "the bias"), node[0].dtype());
}

// Before opset 21 each group had a scale and a bias; since, each channel.
Value group_normalisation(const Node& node) {
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) fail("num_groups must be positive");
  require_least_rank(node[0], 2, "the input");
  return normalised_groups(node, groups, node.opset < 21 ? groups : node[0].dim(1));
}

Value inverse_root_mean_square(Value x, double epsilon) {
  return 1 / sqrt(reduce_mean(widened(x) * widened(x), {-1}) + epsilon);
}

// The input of a normalisation over the axes from `axis` on, with those axes as one.
struct NormalisedRows {
  explicit NormalisedRows(const Node& node)
      : whole(node[0].shape()), axis(normalise_axis(node.integer("axis", -1), node[0].rank())) {
    const Value precise = at_precision(node, "stash_type", node[0]);
    bool is_plain = precise.dtype() == widened(node[0]).dtype();
    for (size_t i = 1; i < node.inputs().size(); ++i) {
      if (!node.has(i)) continue;
      require_broadcasts(node.builder, node[i].shape(), whole);
      are_vectors &= node[i].rank() <= std::ssize(whole) - axis;
      is_plain &= node[i].dtype() == node[0].dtype();
    }
    // The composites widen by themselves, so x stays narrow if one of them is all that it takes.
    const Dim width = element_count(axes_of(precise, axis, precise.rank()));
    x = reshape(is_plain && are_vectors ? node[0] : precise,
                joined({axes_of(precise, 0, axis), {width}}));
  }

  // A scale or a bias as the composites take it: itself if they can apply it, and else `neutral`.
  Value vector(Value given, double neutral) const {
    const Value entries =
        given && are_vectors ? convert(given, x.dtype()) : scalar_like(x, neutral);
    return reshape(broadcast(entries, {whole.begin() + axis, whole.end()}), {x.dim(-1)});
  }

  // A statistic of each row, with the input's rank.
  Value unflattened(Value statistic) const {
    Shape shape(whole.begin(), whole.begin() + axis);
    shape.resize(whole.size(), 1);
    return reshape(statistic, shape);
  }

  Shape whole;
  int64_t axis;
  Value x;
  bool are_vectors = true;  // The scale and the bias vary only along the normalised axes.
};

Values layer_normalisation(const Node& node) {
  const NormalisedRows rows(node);
  const Value scale = node[1], bias = node.get(2);
  const Value scales = rows.vector(scale, 1), biases = rows.vector(bias, 0);
  Value y = reshape(layer_norm(rows.x, scales, biases, epsilon_of(node)), rows.whole);
  if (!rows.are_vectors) y = y * convert(scale, y.dtype());
  if (!rows.are_vectors && bias) y = y + convert(bias, y.dtype());
  y = convert(y, node[0].dtype());
  if (!node.wants(1) && !node.wants(2)) return {y};

  const Value mean = reduce_mean(widened(rows.x), {-1});
  const Value inverse_spread = inverse_root_mean_square(widened(rows.x) - mean, epsilon_of(node));
  const DType stash = node.dtype("stash_type", abstract::float32);
  return {y, convert(rows.unflattened(mean), stash),
          convert(rows.unflattened(inverse_spread), stash)};
}

Values rms_normalisation(const Node& node) {
  const NormalisedRows rows(node);
  const Value scale = node[1];
  Value y = reshape(rms_norm(rows.x, rows.vector(scale, 1), epsilon_of(node)), rows.whole);
  if (!rows.are_vectors) y = y * convert(scale, y.dtype());
  y = convert(y, scale.dtype());
  if (!node.wants(1)) return {y};
  return {y, rows.unflattened(inverse_root_mean_square(rows.x, epsilon_of(node)))};
}

// The sum of the input, the bias and the skip, which the items of a batch may share.
Value residual_sum(Value x, Value skip, Value bias) {
  require_least_rank(x, 2, "the input");
  require_least_rank(skip, 2, "the skip");
  const Shape batch = axes_of(skip, 0, skip.rank() - 2);
  skip = with_shape(skip, joined({batch, {x.dim(-2), x.dim(-1)}}), "the skip");
  require_broadcasts(*x.builder, skip.shape(), x.shape());
  if (skip.rank() != x.rank() || skip.dim(0) != 1) skip = broadcast(skip, x.shape());
  const Value biased =
      bias ? widened(x) + widened(with_shape(bias, {x.dim(-1)}, "the bias")) : widened(x);
  return biased + widened(skip);
}

template <bool centred>
Values skip_normalisation(const Node& node) {
  const double epsilon = node.real("epsilon", 1e-12F);
  const Value x = residual_sum(node[0], node[1], node.get(centred ? 4 : 3));
  const Value scale = convert(node[2], x.dtype());
  Value y;
  if (centred) {
    const Value shift = node.has(3) ? node[3] : full(node.builder, scale.shape(), 0, x.dtype());
    y = layer_norm(x, scale, convert(shift, x.dtype()), epsilon);
  } else {
    y = rms_norm(x, scale, epsilon);
  }
  Values results{convert(y, node[0].dtype()), {}, {}, convert(x, node[0].dtype())};
  if (node.wants(1) || node.wants(2)) {
    const Value mean = reduce_mean(x, {-1});
    results[1] = centred ? mean : full(node.builder, mean.shape(), 0, mean.dtype());
    results[2] = inverse_root_mean_square(x - results[1], epsilon);
  }
  return results;
}

Value lp_normalisation(Value x, const Node& node) {
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Value sum = reduce_sum(p == 1 ? abs(x) : x * x, {node.integer("axis", -1)});
  const Value zero = scalar_like(x, 0), is_zero = equal(sum, zero);
  const Value divisor = select(is_zero, scalar_like(x, 1), sum);
  return select(is_zero, zero, x / (p == 1 ? divisor : sqrt(divisor)));
}

Value mean_variance_normalisation(Value x, const Node& node) {
  Integers axes = node.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = range(x.rank());
  const Value centred = x - reduce_mean(x, axes);
  return centred / (root_of(reduce_mean(centred * centred, axes), 2) + node.real("epsilon", 1e-9F));
}

Value local_response_normalisation(const Node& node) {
  const Value x = widened(node[0]);
  const int64_t count = node.integer("size");
  if (count < 1) fail("size must be positive");
  const Value squares =
      reshape(x * x, {x.dim(0), x.dim(1), element_count(axes_of(x, 2, x.rank()))});
  const Window across{{1, 1}, {1, 1}, {(count - 1) / 2, 0}, {count / 2, 0}};
  const Value sums = reshape(pool(squares, {count, 1}, across, "add"), x.shape());
  const Value base =
      node.real("bias", 1) + sums * (node.real("alpha", 1e-4F) / static_cast<double>(count));
  return convert(x / pow(base, scalar_like(x, node.real("beta", 0.75))), node[0].dtype());
}

constexpr Operator kNormalisations[] = {
    {"BatchNormalization", batch_normalisation},
    {"GroupNormalization", group_normalisation},
    {"InstanceNormalization", instance_normalisation},
    {"LRN", local_response_normalisation},
    {"LayerNormalization", layer_normalisation},
    {"LpNormalization", widely<lp_normalisation>},
    {"MeanVarianceNormalization", widely<mean_variance_normalisation>},
    {"RMSNormalization", rms_normalisation},
    // ONNX Runtime's, although it is in the default domain.
    {"SimplifiedLayerNormalization", rms_normalisation},
    {"com.microsoft.SkipLayerNormalization", skip_normalisation<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalisation<false>},
};

}  // namespace

Family normalisation_operators() { return kNormalisations; }

}  // namespace tenon::formats::onnx
