// Normalisations. Their statistics are taken in float32 or wider.
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

double epsilon_of(const Node& node) { return node.real("epsilon", 1e-5F); }

Values batch_normalisation(const Node& node) {
  const Value x = widened(node[0]);
  const auto parameter = [&](int i) { return per_channel(convert(node[i], x.dtype()), x.rank()); };
  const auto factor = [&](Value variance) {
    return parameter(1) / sqrt(variance + epsilon_of(node));
  };
  if (node.opset >= 14 ? !node.integer("training_mode", 0) : !node.wants(1)) {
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

// x[batch, channels, ...] as [batch, groups, rest], with each row standardised.
Value standardised_groups(const Node& node, const Dim& groups) {
  const Value x = widened(node[0]);
  const Dim rest = floor_div(x.dim(1), groups) * element_count(axes_of(x, 2, x.rank()));
  return layer_norm(reshape(x, {x.dim(0), groups, rest}), full(node.builder, {rest}, 1, x.dtype()),
                    full(node.builder, {rest}, 0, x.dtype()), epsilon_of(node));
}

Value scaled_by_channel(const Node& node, Value x) {
  const Value scaled = x * per_channel(widened(node[1]), x.rank());
  const Value y = scaled + per_channel(widened(node[2]), x.rank());
  return convert(reshape(y, node[0].shape()), node[0].dtype());
}

Value instance_normalisation(const Node& node) {
  return scaled_by_channel(node, standardised_groups(node, node[0].dim(1)));
}

// Before opset 21 each group had a scale and a bias; since, each channel.
Value group_normalisation(const Node& node) {
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) fail("num_groups must be positive");
  const Value rows = standardised_groups(node, groups);
  return scaled_by_channel(node, node.opset < 21 ? rows : reshape(rows, node[0].shape()));
}

Value inverse_root_mean_square(Value x, double epsilon) {
  return 1 / sqrt(reduce_mean(widened(x) * widened(x), {-1}) + epsilon);
}

Values rms_normalisation(const Node& node) {
  const Value x = node[0], scale = node[1];
  const int64_t axis = normalise_axis(node.integer("axis", -1), x.rank());
  const Shape row = axes_of(x, axis, x.rank());
  const Dim length = element_count(row);
  const Value rows = reshape(x, joined({axes_of(x, 0, axis), {length}}));
  const bool fits = scale.dtype() == x.dtype() && scale.rank() <= std::ssize(row);
  const Value vector =
      fits ? reshape(broadcast(scale, row), {length}) : full(node.builder, {length}, 1, x.dtype());
  Value y = reshape(rms_norm(rows, vector, epsilon_of(node)), x.shape());
  if (!fits) y = convert(y, scale.dtype()) * scale;
  if (!node.wants(1)) return {y};
  return {y, reshape(inverse_root_mean_square(rows, epsilon_of(node)),
                     joined({axes_of(x, 0, axis), Shape(row.size(), 1)}))};
}

template <bool centred>
Values skip_normalisation(const Node& node) {
  const double epsilon = node.real("epsilon", 1e-12F);
  const Value bias = node.get(centred ? 4 : 3), scale = node[2];
  const Value x = (bias ? node[0] + bias : node[0]) + node[1];
  Values results(4);
  if (centred) {
    const Value shift = node.has(3) ? node[3] : full(node.builder, scale.shape(), 0, x.dtype());
    results[0] = layer_norm(x, scale, shift, epsilon);
  } else {
    results[0] = rms_norm(x, scale, epsilon);
  }
  if (node.wants(1) || node.wants(2)) {
    const Value mean = reduce_mean(widened(x), {-1});
    results[1] = centred ? mean : full(node.builder, mean.shape(), 0, mean.dtype());
    results[2] = inverse_root_mean_square(widened(x) - results[1], epsilon);
  }
  results[3] = x;
  return results;
}

Value lp_normalisation(const Node& node) {
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Value x = widened(node[0]), zero = scalar_like(x, 0);
  const Integers axis{node.integer("axis", -1)};
  const Value norm = p == 1 ? reduce_sum(abs(x), axis) : sqrt(reduce_sum(x * x, axis));
  return convert(select(equal(norm, zero), zero, x / norm), node[0].dtype());
}

Value mean_variance_normalisation(const Node& node) {
  const Integers axes = node.integers("axes", {0, 2, 3});
  const Value x = widened(node[0]), centred = x - reduce_mean(x, axes);
  return convert(centred / (sqrt(reduce_mean(centred * centred, axes)) + 1e-9), node[0].dtype());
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
    {"LpNormalization", lp_normalisation},
    {"MeanVarianceNormalization", mean_variance_normalisation},
    {"RMSNormalization", rms_normalisation},
    // ONNX Runtime's, although it is in the default domain.
    {"SimplifiedLayerNormalization", rms_normalisation},
    {"com.microsoft.SkipLayerNormalization", skip_normalisation<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalisation<false>},
};

}  // namespace

Family normalisation_operators() { return kNormalisations; }

}  // namespace tenon::formats::onnx
