// Quantised tensors, whose integers are levels on a scale.
#pragma once

#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {

inline Value as_float32(Value x) { return convert(x, abstract::float32); }
inline Value or_zero(Value zero, Value levels) { return zero ? zero : scalar_like(levels, 0); }

// It stands for (levels - zero) * scale. `zero` may be empty.
struct Quantised {
  Value levels, scale, zero;

  // Three inputs of a node in a row.
  static Quantised at(const Node& node, size_t first) {
    return {.levels = node[first], .scale = node[first + 1], .zero = node.get(first + 2)};
  }
  // In float32, for one scale and one zero point.
  Value real() const;
};

// The nearest level, offset by the zero point. Converting a float to an integer saturates.
Value to_levels(Value x, Value zero, DType dtype);

// The levels, the scale and the zero point that span x and zero.
Values quantised_to_range(Value x);

// A vector that goes with the left operand of a product has an entry for each row.
Value per_row(Value parameter);

// The product of 8-bit levels, in i32. Either zero point may be empty.
Value integer_product(Value a, Value b, Value a_zero, Value b_zero);
// Such a product as floats, plus a bias if there is one.
Value scaled_sums(Value sums, Value a_scale, Value b_scale, Value bias);
// x, quantised to its own range, times the weights.
Value dynamic_product(Value x, const Quantised& weights);

// Each byte of the last axis as its fields, the lowest first. No step makes more elements than it
// takes, so each is folded even for a large constant.
Value unpacked_fields(Value bytes, int64_t bits);
// The zero points of symmetric weights, as a constant that a backend can pack.
Value middle_levels(Value scales, int64_t bits);

}  // namespace tenon::formats::onnx
