#include "compiler/passes/quantised.h"

#include <algorithm>

#include "compiler/ops/quantisation.h"
#include "compiler/passes/block_weights.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/rewriter.h"

namespace tenon::compiler {
namespace {

bool is_byte(DType dtype) { return dtype == abstract::int8 || dtype == abstract::uint8; }

// The operands of a `dequantise`.
struct Dequantised {
  static std::optional<Dequantised> of(Value x) {
    if (!is_a(x, kDequantise)) return std::nullopt;
    const Attributes& attributes = x.producer()->attributes;
    return Dequantised{.levels = x.operand(0),
                       .scale = x.operand(1),
                       .zero = x.operand(2),
                       .axis = attributes.integer("axis"),
                       .block = attributes.integer("block")};
  }

  bool is_per_tensor() const { return scale.rank() == 0 && zero.rank() == 0; }

  // Whether its parameters vary along that axis at most, which is counted from the end.
  bool varies_only_along(int from_end) const {
    return block == 1 && std::ranges::all_of(Values{scale, zero}, [&](Value parameter) {
             return element_count(parameter.shape()) ==
                    (parameter.rank() < from_end ? 1 : parameter.dim(-from_end));
           });
  }

  // The zero point as a level, if it is one.
  Value zero_level() const {
    if (is_a(zero, kConvert) && zero.operand(0).dtype() == levels.dtype()) return zero.operand(0);
    const std::optional<std::vector<double>> given = known_reals(zero);
    const Value level = given ? convert(zero, levels.dtype()) : Value();
    return level && known_reals(level) == given ? level : Value();
  }

  // A parameter with the axes of the levels.
  Value aligned(Value parameter) const {
    if (parameter.rank() == 0 || parameter.rank() == levels.rank()) return parameter;
    return unsqueeze(parameter, range(levels.rank() - parameter.rank()));
  }

  Value levels, scale, zero;
  int64_t axis, block;
};

Value flattened(Value parameter) {
  return parameter.rank() == 0 ? parameter : reshape(parameter, {element_count(parameter.shape())});
}

// x times a positive factor, if x is made of integers and constants that can take that in: the
// sums of a quantised layer with its bias, its residual and its relu.
Value rescaled(Value x, double factor, int depth = 0) {
  constexpr int kDeepestLayer = 4;
  const auto times_factor = [&](Value constant) {
    const Value product = constant.constant() ? constant * factor : Value();
    const std::optional<std::vector<double>> values = product ? known_reals(product) : std::nullopt;
    const auto is_modest = [](double value) { return std::abs(value) < 1e20; };
    return values && std::ranges::all_of(*values, is_modest) ? product : Value();
  };
  if (x.constant()) return times_factor(x);
  if (depth == kDeepestLayer) return {};
  if (const std::optional<Dequantised> term = Dequantised::of(x)) {
    // Alone, it may fall on ties between levels, which only a division breaks as the program does.
    const Value scale = depth > 0 ? times_factor(term->scale) : Value();
    if (!is_integer(term->levels.dtype()) || !term->zero_level()) return {};
    return scale ? dequantise(term->levels, scale, term->zero, term->axis, term->block) : Value();
  }
  if (is_a(x, kMul) && is_a(x.operand(0), kConvert)) {
    const Value sums = x.operand(0).operand(0);
    const bool is_product = is_a(sums, kMatmulInteger) || is_a(sums, kConvInteger);
    const Value scale = is_product ? times_factor(x.operand(1)) : Value();
    return scale ? x.operand(0) * scale : Value();
  }
  if (is_a(x, kRelu)) {
    const Value inner = rescaled(x.operand(0), factor, depth);
    return inner ? relu(inner) : Value();
  }
  if (!is_a(x, kAdd)) return {};
  const Value a = rescaled(x.operand(0), factor, depth + 1);
  const Value b = a ? rescaled(x.operand(1), factor, depth + 1) : Value();
  return b ? a + b : Value();
}

class QuantisedRewriter {
 public:
  std::optional<Values> operator()(Rewriter& rewriter, const Node& node) {
    if (node.results.size() != 1 || node.operands.empty() || !node.regions.empty()) return {};
    const Values operands = rewriter.values(node.operands);
    const Attributes attributes = rewriter.attributes(node);
    const Value better = rewrite({rewriter.builder(), *node.op, operands, attributes});
    return better ? std::optional(Values{better}) : std::nullopt;
  }

 private:
  Value rewrite(const Application& call) {
    if (&call.op == &kQuantise) return quantised(call);
    if (&call.op == &kDequantise) return of_unsigned_twin(call);
    if (&call.op == &kConv) return integer_convolution(call);
    if (&call.op == &kMatmul) {
      const Value product = integer_product(call);
      return product ? product : narrow_product(call);
    }
    const std::optional<Dequantised> x = Dequantised::of(call[0]);
    if (!x) return {};
    if (&call.op == &kTranspose) return transposed(call, *x);
    if (&call.op == &kGather) return gathered(call, *x);
    return x->is_per_tensor() && only_chooses(call, *x) ? on_levels(call, *x) : Value();
  }

  // Kernels multiply unsigned activations, so i8 is computed as u8 with a zero point 128 higher.
  // Whatever is not a `dequantise` gets the signed levels back.
  Value quantised(const Application& call) {
    const bool is_signed = call.attributes.dtype() == abstract::int8;
    const Value levels = unsigned_levels(call[0], call[1], call[2], is_signed ? 128 : 0);
    if (!is_signed) return levels;
    const Value given = convert(convert(levels, abstract::int32) - 128, abstract::int8);
    unsigned_twins_[given.id] = levels;
    return given;
  }

  static Value unsigned_levels(Value x, Value scale, Value zero, double offset) {
    if (offset != 0) zero = zero + offset;
    const std::optional<double> step = known_scalar(scale), origin = known_scalar(zero);
    const bool is_plain = step && origin && std::isnormal(float(*step)) &&
                          std::isnormal(1 / float(*step)) && std::isfinite(float(*step) * 256);
    if (const std::optional<Dequantised> before = Dequantised::of(x); before && is_plain) {
      const bool undoes = before->levels.dtype() == abstract::uint8 && before->is_per_tensor() &&
                          known_scalar(before->scale) == step &&
                          known_scalar(before->zero) == origin && before->zero_level();
      if (undoes) return before->levels;
    }
    Value steps = is_plain && *step > 0 ? rescaled(x, 1 / *step) : Value();
    const bool may_be_nan = !steps;
    if (!steps) steps = x / scale;
    Value levels = origin == 0 ? round(steps) : round(steps) + zero;
    // NaN converts to the level 0, which has moved too.
    if (may_be_nan && offset != 0) {
      levels = select(equal(levels, levels), levels, scalar_like(levels, offset));
    }
    return convert(levels, abstract::uint8);
  }

  Value of_unsigned_twin(const Application& call) const {
    const auto twin = unsigned_twins_.find(call[0].id);
    if (twin == unsigned_twins_.end()) return {};
    return call.builder.apply(kDequantise, {twin->second, call[1], call[2] + 128}, call.attributes);
  }

  // Whether each element of the result is one of x's, which the levels alone tell.
  static bool only_chooses(const Application& call, const Dequantised& x) {
    if (&call.op == &kReshape || &call.op == &kSlice) return true;
    if (&call.op != &kPool || call.attributes.text("combine") != "max") return false;
    // A window that lies wholly in the padding gives -infinity, which no level stands for.
    const Shape& window = call.attributes.dims("window");
    for (size_t i = 0; i < window.size(); ++i) {
      const Dim padding = max(call.attributes.dims("low")[i], call.attributes.dims("high")[i]);
      if (call.attributes.integers("dilations")[i] != 1 ||
          !proves_less_equal(padding + 1, window[i]))
        return false;
    }
    return is_byte(x.levels.dtype()) && known_scalar(x.scale) > 0;
  }

  static Value on_levels(const Application& call, const Dequantised& x) {
    return dequantise(call.builder.apply(call.op, {x.levels}, call.attributes), x.scale, x.zero);
  }

  static Value transposed(const Application& call, const Dequantised& x) {
    const Integers order = call.attributes.integers("permutation");
    const auto moved = [&](Value each) { return each.rank() == 0 ? each : transpose(each, order); };
    const int64_t axis = x.block > 1 ? std::ranges::find(order, x.axis) - order.begin() : 0;
    return dequantise(moved(x.levels), moved(x.aligned(x.scale)), moved(x.aligned(x.zero)), axis,
                      x.block);
  }

  // Rows of a table are looked up first, so that only they are dequantised.
  static Value gathered(const Application& call, const Dequantised& x) {
    if (call.operands.size() != 2 || call.attributes.integer("axis") != 0) return {};
    if (x.block > 1 && x.axis == 0) return {};
    const auto rows = [&](Value each) {
      if (each.rank() == 0) return each;
      return each.dim(0) == x.levels.dim(0) ? gather(each, {call[1]}, 0) : squeeze(each, {0});
    };
    return dequantise(rows(x.levels), rows(x.aligned(x.scale)), rows(x.aligned(x.zero)),
                      x.block > 1 ? x.axis + call[1].rank() - 1 : 0, x.block);
  }

  // Both operands, if they are bytes whose zero points are levels, and the right one's parameters
  // vary at most along its axis of features.
  static std::optional<std::pair<Dequantised, Dequantised>> byte_operands(const Application& call,
                                                                          int features_from_end) {
    const std::optional<Dequantised> a = Dequantised::of(call[0]), b = Dequantised::of(call[1]);
    if (!a || !b || !is_byte(a->levels.dtype()) || !is_byte(b->levels.dtype())) return {};
    if (!a->is_per_tensor() || !b->varies_only_along(features_from_end)) return {};
    if (!a->zero_level() || !b->zero_level()) return {};
    return std::pair(*a, *b);
  }

  static Value integer_product(const Application& call) {
    const auto operands = byte_operands(call, 1);
    if (!operands) return {};
    const auto& [a, b] = *operands;
    const Value sums =
        matmul_integer(a.levels, b.levels, a.zero_level(), flattened(b.zero_level()));
    return convert(sums, abstract::float32) * (a.scale * flattened(b.scale));
  }

  static Value integer_convolution(const Application& call) {
    const int rank = call[1].rank();
    const auto operands = byte_operands(call, rank);
    if (!operands || !operands->second.levels.constant()) return {};
    const auto& [x, weights] = *operands;
    const Value sums = call.builder.apply(
        kConvInteger, {x.levels, weights.levels, x.zero_level(), flattened(weights.zero_level())},
        call.attributes);
    Shape by_feature(rank - 1, 1);
    by_feature[0] = element_count(weights.scale.shape());
    return convert(sums, abstract::float32) * reshape(x.scale * weights.scale, by_feature);
  }

  // Floats by constant levels, which may have been transposed, or converted to a narrow float.
  static Value narrow_product(const Application& call) {
    const bool is_narrowed = is_a(call[1], kConvert);
    const std::optional<Dequantised> b =
        Dequantised::of(is_narrowed ? call[1].operand(0) : call[1]);
    if (!b || b->levels.rank() != 2 || !is_floating(call[0].dtype())) return {};
    if (call[0].dtype().bits < 16) return {};
    const bool is_half = is_floating(b->levels.dtype()) && b->levels.dtype().bits == 16;
    if (is_half && !is_narrowed && known_scalar(b->scale) == 1 && known_scalar(b->zero) == 0) {
      return call.builder.apply(kMatmulNarrow, {call[0], b->levels});
    }
    if (b->block > 1 ? b->axis != 0 : !b->varies_only_along(1)) return {};
    return product_with_blocks(call[0], {.levels = b->levels,
                                         .scale = b->aligned(b->scale),
                                         .zero = b->aligned(b->zero),
                                         .block = b->block});
  }

  std::unordered_map<ValueId, Value> unsigned_twins_;
};

}  // namespace

bool has_quantised_values(const Program& program) {
  bool found = false;
  for_each_node(program.main,
                [&](const Node& node) { found |= node.is(kQuantise) || node.is(kDequantise); });
  return found;
}

Program keep_quantised(const Program& program, const Environment& environment) {
  return rewrite(program, environment, QuantisedRewriter());
}

}  // namespace tenon::compiler
