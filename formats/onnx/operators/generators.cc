// Operators that make a tensor from attributes and sizes.
#include <algorithm>
#include <cmath>

#include "formats/onnx/catalogue.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

Value constant_node(const Node& node) {
  Builder& builder = node.builder;
  for (const std::string_view attribute : {"value", "sparse_value"}) {
    if (!node.has_attribute(attribute)) continue;
    Constant value = node.tensor(attribute);
    // Small constants stay nameless, so that equal ones are shared.
    const bool is_weight = value.size() > static_cast<int64_t>(abstract::Tensor::kMaxElements);
    return builder.constant(std::move(value), std::string(is_weight ? label_of(node.proto()) : ""));
  }
  if (node.has_attribute("value_int")) return size(builder, node.integer("value_int"));
  if (node.has_attribute("value_ints")) return sizes(builder, as_dims(node.integers("value_ints")));
  if (node.has_attribute("value_float"))
    return scalar(builder, node.real("value_float"), abstract::float32);
  if (node.has_attribute("value_floats")) return real_vector(builder, node.reals("value_floats"));
  for (const std::string_view attribute : {"value_string", "value_strings"}) {
    if (node.has_attribute(attribute)) fail("{}: tensors of strings are not supported", attribute);
  }
  fail("has no attribute that gives its value");
}

Value constant_of_shape(const Node& node) {
  if (!node.has_attribute("value")) return full(node.builder, node.sizes(0), 0, abstract::float32);
  return broadcast(reshape(node.builder.constant(node.tensor("value")), {}), node.sizes(0));
}

Value shape_of(const Node& node) {
  const int64_t rank = node[0].rank();
  const auto bound = [&](std::string_view attribute, int64_t fallback) {
    const int64_t axis = node.integer(attribute, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  return sizes(node.builder, axes_of(node[0], start, std::max(start, bound("end", rank))));
}

Value size_of_tensor(const Node& node) {
  return size(node.builder, element_count(node[0].shape()));
}

// A scalar as a size. A float is one if it is a whole constant or was converted from an integer.
std::optional<Dim> whole_number(Value x) {
  while (x.producer() && x.producer()->is(kReshape)) x = x.operand(0);
  const bool is_exact = x.dtype() == abstract::float32 || x.dtype() == abstract::float64;
  if (is_exact && x.producer() && x.producer()->is(kConvert)) x = x.operand(0);
  if (is_integer(x.dtype())) return only(as_sizes(x), "a bound or a step");
  const std::optional<double> value = known_scalar(x);
  if (!value || *value != std::trunc(*value) || std::abs(*value) > 0x1p24) return std::nullopt;
  return static_cast<int64_t>(*value);
}

// Whether a constant is as large as those that exporters write for "without end".
bool is_sentinel(const Dim& x) {
  const int64_t value = x.constant().value_or(0);
  return value >= INT32_MAX || value <= -INT32_MAX;
}

// For any three i64, whose distances fit only in u64.
Dim wide_range_length(Value start, Value limit, Value delta) {
  const auto bits = [](Value x) { return convert(x, abstract::uint64); };
  const Value ascends = less(scalar_like(delta, 0), delta);
  const Value low = select(ascends, start, limit), high = select(ascends, limit, start);
  const Value stride = select(ascends, bits(delta), 0 - bits(delta));
  const Value count = (bits(high) - bits(low) - 1) / stride + 1;
  return as_sizes(as_index(select(less(low, high), count, scalar_like(count, 0))))[0];
}

Dim range_length(Value start, Value limit, Value delta) {
  if (known_scalar(delta) == 0) fail("delta must not be zero");
  const auto is_known = [](Value x) {
    return x.constant() || x.tensor().elements() || x.presumed();
  };
  const bool is_wide = delta.dtype() == abstract::int64;
  if (is_wide && !(is_known(start) && is_known(delta)))
    return wide_range_length(start, limit, delta);

  const std::optional<Dim> from = whole_number(start), to = whole_number(limit),
                           step = whole_number(delta);
  if (!from || !to || !step) {
    const Value count =
        ceil(convert(limit - start, abstract::float64) / convert(delta, abstract::float64));
    return max(as_sizes(convert(count, abstract::int64))[0], 0);
  }
  if (is_wide && (is_sentinel(*from) || is_sentinel(*to) || is_sentinel(*step))) {
    return wide_range_length(start, limit, delta);
  }
  // A limit that is read from data may be a sentinel too, on the side that leaves the range empty.
  Dim end = *to;
  if (is_wide && step->constant() && !is_known(limit)) {
    end = *step->constant() > 0 ? max(*to, *from) : min(*to, *from);
  }
  return max(-floor_div(*from - end, *step), 0);
}

Value range_of_numbers(const Node& node) {
  const auto bound = [&](size_t input) {
    const Value given = reshape(node[input], {});
    return widened(given) == given ? given : at_precision(node, "stash_type", given);
  };
  const Value start = bound(0), delta = bound(2);
  const Value steps =
      convert(iota(node.builder, range_length(start, bound(1), delta)), start.dtype());
  return convert(steps * delta + start, node[0].dtype());
}

Value eye_like(const Node& node) {
  const Value x = node[0];
  require_rank(x, 2, "the input");
  const Value diagonal = iota(node.builder, x.dim(1)) - positions(node.builder, x.dim(0), 0, 2);
  return convert(equal(diagonal, size(node.builder, node.integer("k", 0))),
                 node.dtype("dtype", x.dtype()));
}

Value one_hot(const Node& node) {
  const int64_t axis = node.integer("axis", -1);
  const Dim depth = only(as_sizes(convert(node[1], abstract::int64)), "depth");
  Value indices = unsqueeze(convert(node[0], abstract::int64), {axis});
  indices =
      select(less(indices, scalar_like(indices, 0)), indices + size(node.builder, depth), indices);
  const Value values = reshape(node[2], {2});
  return select(equal(indices, positions(node.builder, depth, axis, indices.rank())),
                pick(values, 0, 1), pick(values, 0, 0));
}

constexpr Operator kGenerators[] = {
    {"Constant", constant_node}, {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},       {"OneHot", one_hot},
    {"Range", range_of_numbers}, {"Shape", shape_of},
    {"Size", size_of_tensor},
};

}  // namespace

Family generator_operators() { return kGenerators; }

}  // namespace tenon::formats::onnx
