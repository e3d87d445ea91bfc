// softmax(query · keyᵀ) · value, with whatever an exporter has put round it.
#include "compiler/ops/attention.h"

#include <algorithm>

#include "compiler/passes/causality.h"
#include "compiler/passes/hidden_values.h"
#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

constexpr int kDeepest = 10;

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

// One thing that is done to the scores on their way from the product to the softmax.
struct Adjustment {
  enum class Kind { kScale, kAdd, kHide, kConvert };
  Kind kind;
  double factor = 1;
  Value term = {};       // What is added, or what stands in for a hidden score.
  Value condition = {};  // A score is kept where this equals `keeps`.
  bool keeps = true;
  DType dtype = {};
};

struct Scores {
  Value product;
  std::vector<Adjustment> adjustments;  // From the softmax back to the product.
  Shape shape;                          // To which the masks broadcast.
  bool is_masked = false;
  bool regrouped = false;
};

std::optional<Scores> find_product(Value x, Scores found, int depth = 0) {
  using Kind = Adjustment::Kind;
  if (depth == kDeepest) return std::nullopt;
  if (is_a(x, kMatmul)) {
    found.product = x;
    return found;
  }
  if (regroups_matrices(x)) {
    found.regrouped = true;
    return find_product(x.operand(0), found, depth + 1);
  }
  const auto adjusted = [&](Value scores, const Adjustment& adjustment) -> std::optional<Scores> {
    Scores more = found;
    more.adjustments.push_back(adjustment);
    if (adjustment.term) {
      const bool changes_shape = found.is_masked && found.regrouped && found.shape != x.shape();
      if (scores.rank() != x.rank() || changes_shape) return std::nullopt;
      if (!found.is_masked) more.shape = x.shape();
      more.is_masked = true;
    }
    return find_product(scores, more, depth + 1);
  };
  if (changes_width(x)) return adjusted(x.operand(0), {.kind = Kind::kConvert, .dtype = x.dtype()});
  if (const std::optional<Multiple> multiple = as_multiple(x); multiple && multiple->factor > 0) {
    return adjusted(multiple->of, {.kind = Kind::kScale, .factor = multiple->factor});
  }
  for (const int kept : {1, 2}) {
    const std::optional<double> fill =
        is_a(x, kSelect) ? known_scalar(x.operand(3 - kept)) : std::nullopt;
    if (!fill) continue;
    return adjusted(x.operand(kept), {.kind = Kind::kHide,
                                      .term = scalar_like(x, *fill),
                                      .condition = x.operand(0),
                                      .keeps = kept == 1});
  }
  return in_either_order(x, kAdd, [&](Value scores, Value mask) {
    return adjusted(scores, {.kind = Kind::kAdd, .term = mask});
  });
}

// Takes out the causal part of the last masks. Only a selection of -infinity after which nothing is
// added means the same as the composite's own flag.
bool take_causal(std::vector<Adjustment>& adjustments, const Dim& rows, const Dim& columns) {
  using Kind = Adjustment::Kind;
  for (auto each = adjustments.begin(); each != adjustments.end(); ++each) {
    if (!each->term) continue;
    if (each->kind != Kind::kHide || known_scalar(each->term) != -INFINITY) return false;
    const auto causal = [&](Value condition) {
      return is_causal(condition, rows, columns, each->keeps);
    };
    if (causal(each->condition)) {
      adjustments.erase(each);
      return true;
    }
    const Value whole =
        is_a(each->condition, kBroadcast) ? each->condition.operand(0) : each->condition;
    const Value rest = in_either_order(whole, each->keeps ? kAnd : kOr,
                                       [&](Value a, Value b) { return causal(a) ? b : Value(); });
    if (!rest) continue;
    each->condition = rest;
    return true;
  }
  return false;
}

// The bias is what the adjustments make of a score of zero, in their own order and dtypes. So a
// hidden score is exactly the program's, whichever masks meet there.
AttentionOptions replayed(const std::vector<Adjustment>& adjustments) {
  AttentionOptions options;
  Value& bias = options.bias;
  for (auto each = adjustments.rbegin(); each != adjustments.rend(); ++each) {
    switch (each->kind) {
      case Adjustment::Kind::kScale:
        options.scale *= each->factor;
        if (bias) bias = bias * each->factor;
        break;
      case Adjustment::Kind::kAdd:
        bias = bias ? bias + each->term : each->term;
        break;
      case Adjustment::Kind::kHide:
        options.hide(each->keeps ? each->condition : ~each->condition, each->term);
        break;
      case Adjustment::Kind::kConvert:
        if (bias) bias = convert(bias, each->dtype);
        break;
    }
  }
  return options;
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

// x with its last two axes swapped. An exporter may have swapped them between two reshapes.
Value with_matrices_transposed(Value x) {
  if (!regroups_matrices(x) || !is_a(x.operand(0), kTranspose)) return move_axis(x, -1, -2);
  const Value turned = x.operand(0);
  Integers swap = range(turned.rank());
  std::swap(swap.end()[-1], swap.end()[-2]);
  if (turned.producer()->attributes.integers("permutation") != swap) return move_axis(x, -1, -2);
  Shape shape = x.shape();
  std::swap(shape.end()[-1], shape.end()[-2]);
  return reshape(turned.operand(0), shape);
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

  double factor = 1;
  parts[0] = unscaled(parts[0], factor, uses);
  parts[1] = with_matrices_transposed(unscaled(parts[1], factor, uses));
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

  const bool causal = take_causal(scores->adjustments, rows, columns);
  AttentionOptions options = replayed(scores->adjustments);
  options.causal = causal;
  options.scale *= factor;
  options.guard = guarded ? Guard::kNan : Guard::kNone;
  if (!std::isnormal(static_cast<float>(options.scale))) return {};
  if (is_a(options.bias, kConvert) && options.bias.operand(0).dtype() == dtype) {
    options.bias = options.bias.operand(0);
  }
  // A mask in a wider type could overflow the narrow one, so the composite then takes that type.
  const DType common =
      options.bias && options.bias.dtype().bits > dtype.bits ? options.bias.dtype() : dtype;
  if (options.bias) options.bias = with_heads(convert(options.bias, common), rank);
  options.visible = with_heads(options.visible, rank);
  const Value mixed = convert(
      attention(convert(query, common), convert(key, common), convert(value, common), options),
      dtype);
  return reshape(mixed, result.shape());
}

Value without_repeated_heads(Value x, const Uses&) {
  if (!is_a(x, kAttention) && !is_a(x, kMaskedAttention)) return {};
  Values operands;
  for (size_t i = 0; i < x.producer()->operands.size(); ++i) operands.push_back(x.operand(i));
  GuardedValues guarded = without_guard(operands[2]);
  const Value key = unrepeated(operands[1]), value = unrepeated(guarded.values);
  const bool is_guarded_by_head = guarded.counts && guarded.counts.dim(1) != 1;
  if (key == operands[1] || key.dim(1) != value.dim(1) || is_guarded_by_head) return {};
  guarded.values = value;
  operands[1] = key;
  operands[2] = with_guard(guarded);
  return x.builder->apply(*x.producer()->op, operands, x.producer()->attributes);
}

}  // namespace tenon::compiler
