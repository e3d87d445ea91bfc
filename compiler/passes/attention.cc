// softmax(query · keyᵀ) · value, with whatever an exporter has put round it.
#include <algorithm>

#include "compiler/passes/causality.h"
#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

constexpr int kDeepest = 8;

Shape last_two(Value x) { return {x.shape().end() - std::min(x.rank(), 2), x.shape().end()}; }
Shape leading(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

bool regroups_matrices(Value x) {
  return is_a(x, kReshape) && x.rank() >= 2 && last_two(x) == last_two(x.operand(0));
}

// The composite computes in float32 or wider, as exporters have the softmax of narrow floats do.
bool changes_width(Value x) {
  if (!is_a(x, kConvert)) return false;
  const DType from = x.operand(0).dtype(), to = x.dtype();
  const auto is_half = [](DType dtype) { return is_floating(dtype) && dtype.bits == 16; };
  return (from == abstract::float32 && is_half(to)) || (is_half(from) && to == abstract::float32);
}

// Whether adding this to a score leaves no trace of the score, just as selecting it does.
bool absorbs(double fill, DType dtype) {
  return fill <= (dtype == abstract::float64 ? -1e300 : -1e30);
}

// p, if x is p with zero for NaN.
Value guarded_against_nan(Value x) {
  if (!is_a(x, kSelect)) return {};
  const bool negated = is_a(x.operand(0), kNot);
  const Value test = negated ? x.operand(0).operand(0) : x.operand(0),
              p = x.operand(negated ? 2 : 1);
  const bool fits = is_a(test, kEqual) && test.operand(0) == p && test.operand(1) == p &&
                    known_scalar(x.operand(negated ? 1 : 2)) == 0 && p.shape() == x.shape();
  return fits ? p : Value();
}

// One term that is added to the scores: `values`, which is `fill` wherever `condition != visible`
// and zero elsewhere. Either form may be missing.
struct Mask {
  Value values;
  Value condition;
  bool visible = true;
  double fill = 0;
  double scale = 1;

  Value build(DType dtype) const {
    if (values) return values * scale;
    const Value zero = scalar(*condition.builder, 0, dtype),
                hidden = scalar_like(zero, fill * scale);
    return visible ? select(condition, zero, hidden) : select(condition, hidden, zero);
  }
};

Mask additive_mask(Value values, double scale) {
  Value inner = values;
  const auto only_adds_axes = [](Value x) {
    return regroups_matrices(x) && x.operand(0).rank() <= x.rank() &&
           element_count(leading(x.shape())) == 1;
  };
  while (is_a(inner, kBroadcast) || only_adds_axes(inner)) inner = inner.operand(0);
  if (const std::optional<std::vector<double>> known = known_reals(inner)) {
    std::vector<char> visible;
    for (const double each : *known) {
      if (each != 0 && each != -INFINITY) return {.values = values, .scale = scale};
      visible.push_back(each == 0);
    }
    const Constant flags =
        Constant::copy_of(abstract::boolean, inner.constant()->shape, visible.data());
    return {values, values.builder->constant(flags), true, -INFINITY, scale};
  }
  for (const int kept : {1, 2}) {
    if (!is_a(inner, kSelect) || known_scalar(inner.operand(kept)) != 0) continue;
    if (const std::optional<double> fill = known_scalar(inner.operand(3 - kept))) {
      return {{}, inner.operand(0), kept == 1, *fill, scale};
    }
  }
  return {.values = values, .scale = scale};
}

// The scores as product * scale + masks.
struct Scores {
  Value product;
  double scale = 1;
  std::vector<Mask> masks;
  Shape shape;  // To which the masks broadcast.
  bool regrouped = false;
};

std::optional<Scores> find_product(Value x, Scores found, int depth = 0) {
  if (depth == kDeepest) return std::nullopt;
  if (is_a(x, kMatmul)) {
    found.product = x;
    return found;
  }
  if (changes_width(x)) return find_product(x.operand(0), found, depth + 1);
  if (regroups_matrices(x)) {
    found.regrouped = true;
    return find_product(x.operand(0), found, depth + 1);
  }
  if (const std::optional<Multiple> multiple = as_multiple(x); multiple && multiple->factor > 0) {
    found.scale *= multiple->factor;
    return find_product(multiple->of, found, depth + 1);
  }
  const auto under = [&](Value scores, const Mask& mask) -> std::optional<Scores> {
    if (scores.rank() != x.rank() ||
        (!found.masks.empty() && found.regrouped && found.shape != x.shape()))
      return std::nullopt;
    Scores more = found;
    if (found.masks.empty()) more.shape = x.shape();
    more.masks.push_back(mask);
    return find_product(scores, more, depth + 1);
  };
  for (const int kept : {1, 2}) {
    const std::optional<double> fill =
        is_a(x, kSelect) ? known_scalar(x.operand(3 - kept)) : std::nullopt;
    if (fill && absorbs(*fill, x.dtype()))
      return under(x.operand(kept), {{}, x.operand(0), kept == 1, *fill, found.scale});
  }
  return in_either_order(x, kAdd, [&](Value scores, Value mask) {
    return under(scores, {.values = mask, .scale = found.scale});
  });
}

// Moves constant factors of x to `scale`.
Value unscaled(Value x, double& scale, const Uses& uses, int depth = 0) {
  if (depth == kDeepest || !uses.once(x)) return x;
  if (const std::optional<Multiple> multiple = as_multiple(x); multiple && multiple->factor > 0) {
    scale *= multiple->factor;
    return unscaled(multiple->of, scale, uses, depth + 1);
  }
  if (!is_a(x, kTranspose) && !is_a(x, kReshape)) return x;
  return x.builder->apply(*x.producer()->op, {unscaled(x.operand(0), scale, uses, depth + 1)},
                          x.producer()->attributes);
}

// The heads of x[batch, heads, ...] before each was repeated.
Value unrepeated(Value x) {
  if (!is_a(x, kReshape) || !is_a(x.operand(0), kBroadcast)) return x;
  const Value repeated = x.operand(0), source = repeated.operand(0);
  if (source.rank() != 5) return x;
  const Dim& groups = repeated.dim(1);
  const bool fits =
      source.shape() == Shape{x.dim(0), groups, 1, x.dim(2), x.dim(3)} &&
      repeated.shape() == Shape{x.dim(0), groups, repeated.dim(2), x.dim(2), x.dim(3)} &&
      proves_less_equal(1, groups) && proves_less_equal(1, repeated.dim(2));
  return fits ? reshape(source, {x.dim(0), groups, x.dim(2), x.dim(3)}) : x;
}

// Takes the causal part out of the masks, if there is one.
bool take_causal(std::vector<Mask>& masks, const Dim& rows, const Dim& columns, DType dtype) {
  for (auto mask = masks.begin(); mask != masks.end(); ++mask) {
    if (!mask->condition) continue;
    // A finite fill lets a row that is hidden altogether see every column, so it must be alone.
    const bool infinite = mask->fill == -INFINITY;
    const bool alone = masks.size() == 1 && absorbs(mask->fill * mask->scale, dtype) &&
                       proves_less_equal(rows, columns);
    const auto causal = [&](Value condition) {
      return is_causal(condition, rows, columns, mask->visible);
    };
    if ((infinite || alone) && causal(mask->condition)) {
      masks.erase(mask);
      return true;
    }
    if (!infinite) continue;
    const Value whole =
        is_a(mask->condition, kBroadcast) ? mask->condition.operand(0) : mask->condition;
    const Value rest = in_either_order(whole, mask->visible ? kAnd : kOr,
                                       [&](Value a, Value b) { return causal(a) ? b : Value(); });
    if (!rest) continue;
    mask->condition = rest;
    return true;
  }
  return false;
}

Value sum_of(const std::vector<Mask>& masks, DType dtype) {
  Value sum;
  for (const Mask& mask : masks) {
    const Value term = convert(mask.build(dtype), dtype);
    sum = sum ? sum + term : term;
  }
  return sum;
}

// x, which broadcasts to scores of this rank, with rank 4. A lone leading axis is the batch.
Value with_heads(Value x, size_t rank) {
  if (!x || x.rank() == 4) return x;
  return x.rank() == 3 && rank == 3 ? unsqueeze(x, {1}) : unsqueeze(x, range(4 - x.rank()));
}

}  // namespace

Value as_attention(Value result, const Uses& uses) {
  if (!is_a(result, kMatmul) || result.dtype().bits < 16) return {};
  const DType dtype = result.dtype();
  Value weights = result.operand(0);
  if (!uses.once(weights)) return {};
  Scores start;
  bool guarded = false;
  while (!is_a(weights, kSoftmax)) {
    const Value inner = guarded_against_nan(weights);
    if (!inner && !changes_width(weights) && !regroups_matrices(weights)) return {};
    guarded |= !!inner;
    start.regrouped |= is_a(weights, kReshape);
    weights = inner ? inner : weights.operand(0);
  }
  if (weights.rank() < 2 || weights.producer()->attributes.integer("axis") != weights.rank() - 1)
    return {};
  start.shape = weights.shape();
  std::optional<Scores> scores = find_product(weights.operand(0), start);
  if (!scores || scores->shape.size() > 4 || scores->product.dtype() != dtype) return {};

  const Shape outer = leading(scores->shape);
  const Dim rows = scores->shape.end()[-2];
  Values parts{scores->product.operand(0), scores->product.operand(1), result.operand(1)};
  // Where matrices were regrouped, none may have been broadcast; else, not the weights.
  const auto is_whole = [&](Value part) {
    return element_count(leading(part.shape())) == element_count(outer);
  };
  if (scores->regrouped ? !std::ranges::all_of(parts, is_whole) || !is_whole(result)
                        : leading(result.shape()) != outer)
    return {};
  // A mask could stretch a single column, unless that is not what the values have.
  if (parts[1].dim(-1) != parts[2].dim(-2) && parts[1].dim(-1) != weights.dim(-1)) return {};

  parts[0] = unscaled(parts[0], scores->scale, uses);
  parts[1] = move_axis(unscaled(parts[1], scores->scale, uses), -1, -2);
  const size_t rank = scores->shape.size();
  const Dim batch = rank > 2 ? outer[0] : 1, heads = rank > 3 ? outer[1] : 1;
  if (!proves_less_equal(1, heads)) return {};  // The composite divides by them.
  for (Value& part : parts) {
    part = scores->regrouped ? reshape(part, {batch, heads, part.dim(-2), part.dim(-1)})
                             : with_heads(part, rank);
  }
  const Value query = broadcast(parts[0], {batch, heads, rows, parts[0].dim(3)});
  Value key = unrepeated(parts[1]), value = unrepeated(parts[2]);
  if (key.dim(1) != value.dim(1)) std::tie(key, value) = std::pair(parts[1], parts[2]);
  const bool shares = key.dim(1) == value.dim(1) && (key.dim(1) == 1 || key != parts[1]);
  const Dim groups = shares ? key.dim(1) : heads, columns = key.dim(2);
  key = broadcast(key, {batch, groups, columns, key.dim(3)});
  value = broadcast(value, {batch, groups, value.dim(2), value.dim(3)});

  std::vector<Mask>& masks = scores->masks;
  for (Mask& mask : masks) {
    if (mask.values) mask = additive_mask(mask.values, mask.scale);
    // A mask in a wider type could overflow the narrow one.
    if (mask.values ? mask.values.dtype() != dtype
                    : weights.dtype() != dtype && std::isfinite(mask.fill))
      return {};
  }
  const Value whole_mask = sum_of(masks, dtype);
  const bool causal = take_causal(masks, rows, columns, dtype);
  Value mixed =
      attention(query, key, value, with_heads(sum_of(masks, dtype), rank), scores->scale, causal);
  // With finite operands, the softmax is NaN just where a whole row is hidden.
  if (guarded && whole_mask && !(masks.empty() && proves_less_equal(rows, columns))) {
    const Value best = reduce_max(with_heads(whole_mask, rank), {3});
    mixed = select(less(scalar_like(best, -INFINITY), best), mixed, scalar_like(mixed, 0));
  }
  return reshape(mixed, result.shape());
}

}  // namespace tenon::compiler
