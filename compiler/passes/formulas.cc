// Activations and normalisations that an exporter has spelled out.
#include <algorithm>
#include <array>
#include <numbers>

#include "compiler/ops/images.h"
#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

// Whether a constant is `exact` but for its rounding to the dtype, and that of a few products.
bool is_close(double constant, double exact, DType dtype) {
  const int digits = dtype == abstract::float64   ? 53
                     : dtype == abstract::float32 ? 24
                     : dtype == abstract::float16 ? 11
                                                  : 8;
  return std::abs(constant - exact) <= std::abs(exact) * std::ldexp(4, -digits);
}

// An expression, multiplied out as a polynomial in x and in one gate. Comparing these finds a
// formula however it was bracketed.
struct Polynomial {
  static constexpr int kPowers = 4, kDeepest = 6;
  std::array<double, 2 * kPowers> terms{};  // 1, x, x², x³, and then each times the gate.

  static std::optional<Polynomial> of(Value value, Value x, Value gate, int depth = 0) {
    Polynomial result;
    const std::optional<double> number = known_scalar(value);
    if (number || value == x || value == gate) {
      result.terms[number ? 0 : value == x ? 1 : kPowers] = number.value_or(1);
      return result;
    }
    if (depth == kDeepest) return std::nullopt;
    const auto inner = [&](Value part) { return of(part, x, gate, depth + 1); };
    if (const std::optional<Multiple> multiple = as_multiple(value)) {
      return product(inner(multiple->of), Polynomial{{multiple->factor}});
    }
    if (is_a(value, kMul)) return product(inner(value.operand(0)), inner(value.operand(1)));
    if (is_a(value, kPow) && known_scalar(value.operand(1)) == 3) {
      const std::optional<Polynomial> base = inner(value.operand(0));
      return product(product(base, base), base);
    }
    if (!is_a(value, kAdd)) return std::nullopt;
    const std::optional<Polynomial> a = inner(value.operand(0)), b = inner(value.operand(1));
    if (!a || !b) return std::nullopt;
    std::ranges::transform(a->terms, b->terms, result.terms.begin(), std::plus());
    return result;
  }

  static std::optional<Polynomial> product(const std::optional<Polynomial>& a,
                                           const std::optional<Polynomial>& b) {
    if (!a || !b) return std::nullopt;
    Polynomial result;
    for (int i = 0; i < 2 * kPowers; ++i) {
      for (int j = 0; j < 2 * kPowers; ++j) {
        if (a->terms[i] == 0 || b->terms[j] == 0) continue;
        if (i % kPowers + j % kPowers >= kPowers || i + j >= 2 * kPowers) return std::nullopt;
        result.terms[i + j] += a->terms[i] * b->terms[j];
      }
    }
    return result;
  }
};

bool expands_to(Value value, Value x, Value gate, const Polynomial& wanted) {
  const std::optional<Polynomial> found = Polynomial::of(value, x, gate);
  return found && std::ranges::equal(found->terms, wanted.terms,
                                     [&](double a, double b) { return is_close(a, b, x.dtype()); });
}

// x, and what it is a sum or a product of, a few levels down.
void collect_terms(Value x, int levels, Values& terms) {
  if (x.constant()) return;
  terms.push_back(x);
  if (levels == 0 || !(is_a(x, kMul) || is_a(x, kAdd) || is_a(x, kDiv))) return;
  for (const int i : {0, 1}) collect_terms(x.operand(i), levels - 1, terms);
}

Value without_reshapes(Value x) { return is_a(x, kReshape) ? x.operand(0) : x; }

// The other operand of a sum with this number.
Value added_to(double number, Value x) {
  return in_either_order(x, kAdd,
                         [&](Value a, Value b) { return known_scalar(b) == number ? a : Value(); });
}

// b, if x is b to this power.
Value base_of(Value x, double power) {
  if (is_a(x, kPow) && known_scalar(x.operand(1)) == power) return x.operand(0);
  if (power == 0.5 && is_a(x, kSqrt)) return x.operand(0);
  if (power < 0 && is_a(x, kDiv) && known_scalar(x.operand(0)) == 1) {
    return power == -1 ? x.operand(1) : base_of(x.operand(1), -power);
  }
  return {};
}

// What `match` gives for a and b, where x is a divided by b to this power.
template <class Match>
Value as_quotient(Value x, double power, Match match) {
  if (is_a(x, kDiv)) {
    const Value base = power == 1 ? x.operand(1) : base_of(x.operand(1), power);
    return base ? match(x.operand(0), base) : Value();
  }
  return in_either_order(x, kMul, [&](Value a, Value inverse) {
    const Value base = base_of(inverse, -power);
    return base ? match(a, base) : Value();
  });
}

// The one axis along which x reduces `source` with `op`.
std::optional<int64_t> reduced_axis(Value x, const Operation& op, Value source) {
  if (!is_a(x, op) || x.operand(0) != source) return std::nullopt;
  const Integers axes = x.producer()->attributes.integers("axes");
  return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
}

// y, if x is the mean of y along its last axis. `shape` is that in which x is used.
Value averaged(Value x, const Shape& shape) {
  x = without_reshapes(x);
  // The mean of a narrow float is taken in float32.
  if (is_a(x, kConvert) && x.dtype().bits == 16 && x.operand(0).dtype() == abstract::float32) {
    const Value wide = averaged(x.operand(0), shape);
    return is_a(wide, kConvert) && wide.operand(0).dtype() == x.dtype() ? wide.operand(0) : Value();
  }
  const std::optional<Multiple> multiple = as_multiple(x);
  if (!multiple && !is_a(x, kDiv)) return {};
  const Value sum = without_reshapes(multiple ? multiple->of : x.operand(0));
  if (!is_a(sum, kReduceSum) || sum.shape() != shape) return {};
  const Value y = sum.operand(0);
  if (reduced_axis(sum, kReduceSum, y) != y.rank() - 1) return {};
  const Dim& count = y.dim(-1);
  if (multiple)
    return count.constant() && is_close(multiple->factor * *count.constant(), 1, x.dtype())
               ? y
               : Value();
  const Value divisor = x.operand(1);
  return is_a(divisor, kConvert) && divisor.operand(0).tensor().elements() == Shape{count}
             ? y
             : Value();
}

bool is_filled_with(Value x, double number) {
  if (known_scalar(x) == number) return true;
  const std::optional<std::vector<double>> values = known_reals(x);
  return values && std::ranges::count(*values, number) == std::ssize(*values);
}

}  // namespace

Value as_gated_activation(Value result, const Uses&) {
  if (!is_a(result, kMul) && !is_a(result, kDiv) && !is_a(result, kAdd)) return {};
  Values terms;
  collect_terms(result, 3, terms);
  const double slope = std::sqrt(2 / std::numbers::pi);
  for (const Value gate : terms) {
    if (is_a(gate, kSigmoid) && expands_to(result, gate.operand(0), gate, {{0, 0, 0, 0, 0, 1}})) {
      return silu(gate.operand(0));
    }
    if (!is_a(gate, kErf) && !is_a(gate, kTanh)) continue;
    const bool exact = is_a(gate, kErf);
    const Polynomial argument = exact ? Polynomial{{0, 1 / std::numbers::sqrt2}}
                                      : Polynomial{{0, slope, 0, slope * 0.044715}};
    for (const Value x : terms) {
      if (expands_to(result, x, gate, {{0, 0.5, 0, 0, 0, 0.5}}) &&
          expands_to(gate.operand(0), x, {}, argument)) {
        return exact ? gelu(x) : gelu_tanh(x);
      }
    }
  }
  return {};
}

Value as_sigmoid(Value result, const Uses&) {
  return as_quotient(result, 1, [](Value numerator, Value denominator) -> Value {
    const Value power = added_to(1, denominator);
    const std::optional<Multiple> exponent =
        is_a(power, kExp) ? as_multiple(power.operand(0)) : std::nullopt;
    if (!exponent || exponent->factor != -1) return {};
    if (numerator == exponent->of) return silu(numerator);
    return known_scalar(numerator) == 1 ? sigmoid(exponent->of) : Value();
  });
}

// Only with the maximum taken off: without that, the formula overflows where softmax does not.
Value as_softmax(Value result, const Uses&) {
  const auto of = [](Value shifted, Value sum, Value (*composite)(Value, int64_t)) -> Value {
    if (!is_a(shifted, kSub) || !is_a(sum, kReduceSum)) return {};
    const Value x = shifted.operand(0), weights = sum.operand(0);
    const std::optional<int64_t> axis = reduced_axis(shifted.operand(1), kReduceMax, x);
    const bool fits = is_a(weights, kExp) && weights.operand(0) == shifted && axis &&
                      reduced_axis(sum, kReduceSum, weights) == axis;
    return fits ? composite(x, *axis) : Value();
  };
  if (is_a(result, kSub) && is_a(result.operand(1), kLog)) {
    return of(result.operand(0), result.operand(1).operand(0), log_softmax);
  }
  return as_quotient(result, 1, [&](Value weights, Value sum) {
    return is_a(weights, kExp) ? of(weights.operand(0), sum, softmax) : Value();
  });
}

// Without a scale or a bias, which `into_normalisation` adds when their turn comes.
Value as_normalisation(Value result, const Uses&) {
  return as_quotient(result, 0.5, [](Value x, Value spread) {
    return in_either_order(spread, kAdd, [&](Value mean, Value addend) -> Value {
      const std::optional<double> epsilon = known_scalar(addend);
      const Value square = epsilon ? averaged(mean, spread.shape()) : Value();
      if (!is_a(square, kMul) || square.operand(0) != x || square.operand(1) != x) return {};
      const auto vector = [&](double value) {
        return full(*x.builder, {x.dim(-1)}, value, x.dtype());
      };
      if (is_a(x, kSub) && averaged(x.operand(1), x.operand(1).shape()) == x.operand(0)) {
        return layer_norm(x.operand(0), vector(1), vector(0), *epsilon);
      }
      return rms_norm(x, vector(1), *epsilon);
    });
  });
}

Value into_normalisation(Value result, const Uses& uses) {
  const bool scales = is_a(result, kMul);
  return in_either_order(result, scales ? kMul : kAdd, [&](Value norm, Value vector) -> Value {
    const bool has_bias = is_a(norm, kLayerNorm);
    if (!(has_bias || (scales && is_a(norm, kRmsNorm))) || !uses.once(norm)) return {};
    if (vector.rank() == 0 || vector.dim(-1) != norm.dim(-1) ||
        element_count(vector.shape()) != norm.dim(-1))
      return {};
    if ((has_bias && !is_filled_with(norm.operand(2), 0)) ||
        (scales && !is_filled_with(norm.operand(1), 1)))
      return {};
    Values operands{norm.operand(0), norm.operand(1)};
    if (has_bias) operands.push_back(norm.operand(2));
    operands[scales ? 1 : 2] = reshape(vector, {norm.dim(-1)});
    return norm.builder->apply(*norm.producer()->op, operands, norm.producer()->attributes);
  });
}

// Exporters write it as an instance norm of the image reshaped to [batch, groups, rest].
Value as_group_norm(Value result, const Uses& uses) {
  if (!is_a(result, kReshape) || result.rank() < 2) return {};
  const Value norm = result.operand(0);
  if (!is_a(norm, kGroupNorm) || !uses.once(norm) || !is_a(norm.operand(0), kReshape)) return {};
  const Attributes attributes = norm.producer()->attributes;
  const int64_t groups = attributes.integer("groups");
  const int64_t channels = result.dim(1).constant().value_or(0);
  if (channels == 0 || channels % groups != 0 || norm.dim(1) != groups ||
      norm.dim(0) != result.dim(0))
    return {};
  Values operands{reshape(norm.operand(0).operand(0), result.shape())};
  for (const int i : {1, 2}) {
    const Value repeated = broadcast(unsqueeze(norm.operand(i), {1}), {groups, channels / groups});
    operands.push_back(reshape(repeated, {channels}));
  }
  return result.builder->apply(kGroupNorm, operands, attributes);
}

}  // namespace tenon::compiler
