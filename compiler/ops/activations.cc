// Activations and normalisations: composites that keep the shape of their first operand.
#include <cmath>
#include <numbers>

#include "compiler/ops/gradients.h"
#include "compiler/ops/transform_rules.h"

namespace tenon::compiler {
namespace {

template <Takes takes = Takes::kFloats>
Types like_x(const Application& call) {
  return {Tensor(common_dtype(call.operands, takes), call[0].shape())};
}

Types along_axis(const Application& call) {
  axis_attribute(call, call[0].rank());
  return like_x(call);
}

Types normalisation(const Application& call) {
  require_least_rank(call[0], 1, "x");
  for (const Value& vector : std::span(call.operands).subspan(1)) {
    require_rank(vector, 1, "a scale or a bias");
    require_equal(call, vector.dim(0), call[0].dim(-1),
                  "a scale or a bias does not fit the last axis");
  }
  return like_x(call);
}

// Computes `formula` in at least float32.
template <Value (*formula)(Value x, const Application&)>
Value widely(const Application& call) {
  return convert(formula(widened(call[0]), call), call[0].dtype());
}

// Written on exp(-|x|), which neither overflows nor loses the small results of negative x.
Value sigmoid_formula(Value x, const Application&) {
  const Value small = exp(-abs(x));
  const Value numerator = select(less(x, scalar_like(x, 0)), small, scalar_like(x, 1));
  return numerator / (1 + small);
}

Value silu_formula(Value x, const Application&) { return x * sigmoid(x); }

Value gelu_formula(Value x, const Application&) {
  const Value gate = 1 + erf(x * (1 / std::numbers::sqrt2));
  return x * 0.5 * gate;
}

Value gelu_tanh_formula(Value x, const Application&) {
  const Value gate = 1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x)));
  return x * 0.5 * gate;
}

Value softmax_formula(Value x, const Application& call) {
  const Integers axis{call.attributes.integer("axis")};
  const Value weights = exp(x - reduce_max(x, axis));
  return weights / reduce_sum(weights, axis);
}

// The 1 of one maximum is left out of the sum, where it would drown a small logarithm.
Value log_softmax_formula(Value x, const Application& call) {
  const Integers axis{call.attributes.integer("axis")};
  const Value shifted = x - reduce_max(x, axis);
  const Value zero = scalar_like(x, 0), is_most = equal(shifted, zero);
  const Value ties = reduce_sum(convert(is_most, x.dtype()), axis) - 1;
  return shifted - log1p(reduce_sum(select(is_most, zero, exp(shifted)), axis) + ties);
}

Value rms_norm_formula(Value x, const Application& call) {
  const Value normal = x / sqrt(reduce_mean(x * x, {-1}) + call.attributes.real("epsilon"));
  return normal * widened(call[1]);
}

// Two passes, because E[x²] − E[x]² cancels to noise when the mean dwarfs the spread.
Value layer_norm_formula(Value x, const Application& call) {
  const Value scaled = rms_norm_formula(x - reduce_mean(x, {-1}), call);
  return scaled + widened(call[2]);
}

Types infer_norm_gradient(const Application& call) {
  require_least_rank(call[0], 1, "x");
  require_rank(call[1], 1, "the scale");
  require_equal(call, call[1].dim(0), call[0].dim(-1), "the scale does not fit the last axis");
  require_cotangent(call, call[2], call[0].shape());
  return like_x(call);
}

Value norm_gradient_formula(Value x, const Application& call) {
  const bool centred = call.attributes.integer("centred") != 0;
  if (centred) x = x - reduce_mean(x, {-1});
  const Value spread = sqrt(reduce_mean(x * x, {-1}) + call.attributes.real("epsilon"));
  const Value normal = x / spread, scaled = widened(call[2]) * widened(call[1]);
  const Value across = scaled - normal * reduce_mean(scaled * normal, {-1});
  return (centred ? across - reduce_mean(scaled, {-1}) : across) / spread;
}

Values pull_back_norm(const Pullback& p) {
  const bool centred = &p.op == &kLayerNorm;
  const double epsilon = p.attributes.real("epsilon");
  const auto summed = [&](Value x) {
    return convert(unbroadcast(x, {x.dim(-1)}), p.result.dtype());
  };
  Values parts(p.operands.size());
  if (p.wanted[0]) parts[0] = norm_gradient(p[0], p[1], p.cotangent, epsilon, centred);
  if (p.wanted[1]) {
    const Value x = widened(p[0]), ones = full(p.builder, p[1].shape(), 1, x.dtype());
    const Value normal =
        centred ? layer_norm(x, ones, zeros_like(ones), epsilon) : rms_norm(x, ones, epsilon);
    parts[1] = summed(widened(p.cotangent) * normal);
  }
  if (centred && p.wanted[2]) parts[2] = summed(widened(p.cotangent));
  return parts;
}

Value derive_gelu(const Derivation& d) {
  const Value x = widened(d[0]);
  const Value below = 0.5 + 0.5 * erf(x * (1 / std::numbers::sqrt2));
  const Value density = exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return d.tangents[0] * convert(below + x * density, d.result.dtype());
}

}  // namespace

constinit const Operation kRelu{
    .word = word("relu"),
    .form = Form::kElementwise,
    .infer = like_x<Takes::kNumbers>,
    .decompose = [](const Application& call) { return maximum(call[0], scalar_like(call[0], 0)); },
    .derivative =
        [](const Derivation& d) {
          return masked(less(scalar_like(d[0], 0), d.result), d.tangents[0]);
        },
};
constinit const Operation kSigmoid{
    .word = word("sigmoid"),
    .form = Form::kElementwise,
    .infer = like_x,
    .decompose = widely<sigmoid_formula>,
    .derivative = [](const Derivation& d) { return d.tangents[0] * (d.result * (1 - d.result)); },
};
constinit const Operation kSilu{
    .word = word("silu"),
    .form = Form::kElementwise,
    .infer = like_x,
    .decompose = widely<silu_formula>,
    .derivative =
        [](const Derivation& d) {
          const Value gate = sigmoid(d[0]);
          return d.tangents[0] * (gate + d.result * (1 - gate));
        },
};
constinit const Operation kGelu{.word = word("gelu"),
                                .form = Form::kElementwise,
                                .infer = like_x,
                                .decompose = widely<gelu_formula>,
                                .derivative = derive_gelu};
constinit const Operation kGeluTanh{.word = word("gelu_tanh"),
                                    .form = Form::kElementwise,
                                    .infer = like_x,
                                    .decompose = widely<gelu_tanh_formula>};
constinit const Operation kSoftmax{
    .word = word("softmax"),
    .infer = along_axis,
    .decompose = widely<softmax_formula>,
    .derivative =
        [](const Derivation& d) {
          const Value tangent = widened(d.tangents[0]), weights = widened(d.result);
          const Value mean = reduce_sum(tangent * weights, {d.attributes.integer("axis")});
          return convert((tangent + -mean) * weights, d.result.dtype());
        },
    .batch = with_shifted_axes,
};
constinit const Operation kLogSoftmax{
    .word = word("log_softmax"),
    .infer = along_axis,
    .decompose = widely<log_softmax_formula>,
    .derivative =
        [](const Derivation& d) {
          const Value tangent = widened(d.tangents[0]), weights = exp(widened(d.result));
          const Value mean = reduce_sum(tangent * weights, {d.attributes.integer("axis")});
          return convert(tangent + -mean, d.result.dtype());
        },
    .batch = with_shifted_axes,
};
constinit const Operation kLayerNorm{
    .word = word("layer_norm"),
    .infer = normalisation,
    .decompose = widely<layer_norm_formula>,
    .pullback = pull_back_norm,
    .batch = over_leading_axes,
};
constinit const Operation kRmsNorm{
    .word = word("rms_norm"),
    .infer = normalisation,
    .decompose = widely<rms_norm_formula>,
    .pullback = pull_back_norm,
    .batch = over_leading_axes,
};
constinit const Operation kNormGradient{
    .word = word("norm_gradient"),
    .infer = infer_norm_gradient,
    .decompose = widely<norm_gradient_formula>,
    .batch =
        [](const Batching& b) {
          return b.batched[1] ? Value() : b.apply({b.lifted(0), b[1], b.lifted(2)});
        },
};

Value relu(Value x) { return x.builder->apply(kRelu, {x}); }
Value sigmoid(Value x) { return x.builder->apply(kSigmoid, {x}); }
Value silu(Value x) { return x.builder->apply(kSilu, {x}); }
Value gelu(Value x) { return x.builder->apply(kGelu, {x}); }
Value gelu_tanh(Value x) { return x.builder->apply(kGeluTanh, {x}); }

Value softmax(Value x, int64_t axis) {
  return x.builder->apply(kSoftmax, {x}, {{"axis", Dim(normalise_axis(axis, x.rank()))}});
}

Value log_softmax(Value x, int64_t axis) {
  return x.builder->apply(kLogSoftmax, {x}, {{"axis", Dim(normalise_axis(axis, x.rank()))}});
}

Value layer_norm(Value x, Value scale, Value bias, double epsilon) {
  return x.builder->apply(kLayerNorm, {x, scale, bias}, {{"epsilon", epsilon}});
}

Value rms_norm(Value x, Value scale, double epsilon) {
  return x.builder->apply(kRmsNorm, {x, scale}, {{"epsilon", epsilon}});
}

Value norm_gradient(Value x, Value scale, Value cotangent, double epsilon, bool centred) {
  return x.builder->apply(kNormGradient, {x, scale, cotangent},
                          {{"epsilon", epsilon}, {"centred", Dim(centred)}});
}

}  // namespace tenon::compiler
