// The operations that a backend can be offered. The compiler and every backend share this table.
//
// The primitives are frozen: a backend that has them all runs every model. A new operation is a
// composite, which the host decomposes for a backend that does not claim it, and raises the
// version.
//
// Unless a row says otherwise, operands and result have one dtype, axes count from zero, integer
// arithmetic wraps, and elementwise operands broadcast as in NumPy, by their sizes at the call.
#ifndef TENON_PLUGINS_VOCABULARY_H_
#define TENON_PLUGINS_VOCABULARY_H_

#include <cstdint>
#include <string_view>

namespace tenon::plugins {

inline constexpr uint32_t kVocabularyVersion = 3;

struct Word {
  std::string_view name;
  // Names, apart by spaces. A last one that ends in `?` is optional, and in `*` repeats.
  std::string_view operands;
  // `name:kind`, apart by spaces; all are always present. The kinds are `int`, `ints`, `real` and
  // `text`, and `size` and `sizes` for integers that may be symbols.
  std::string_view attributes;
  std::string_view meaning;
};

// clang-format off
inline constexpr Word kPrimitives[] = {
  {"neg", "x", "", "-x."},
  {"abs", "x", "", "The magnitude of x."},
  {"sign", "x", "", "-1, 0 or 1; NaN for NaN."},
  {"floor", "x", "", "Rounds a float down."},
  {"ceil", "x", "", "Rounds a float up."},
  {"round", "x", "", "Rounds a float to the nearest integer, halves to even."},
  {"sqrt", "x", "", "The square root of a float."},
  {"exp", "x", "", "e to the power of a float."},
  {"expm1", "x", "", "exp(x) - 1, accurate near zero."},
  {"log", "x", "", "The natural logarithm of a float."},
  {"log1p", "x", "", "log(1 + x), accurate near zero."},
  {"sin", "x", "", "The sine of a float."},
  {"cos", "x", "", "The cosine of a float."},
  {"tanh", "x", "", "The hyperbolic tangent of a float."},
  {"erf", "x", "", "The error function of a float."},
  {"not", "x", "", "Logical for bool, bitwise for integers."},
  {"convert", "x", "dtype:text",
   "To the result's dtype. To bool is x != 0. Float to integer truncates and saturates, with 0 for "
   "NaN. Integer to integer wraps. To float rounds to nearest even; overflow gives infinity, or NaN "
   "in a dtype without one, or the largest value in a dtype with neither."},
  {"bitcast", "x", "dtype:text", "The same bits as the result's dtype, which is as wide."},
  {"add", "a b", "", "a + b."},
  {"sub", "a b", "", "a - b."},
  {"mul", "a b", "", "a * b."},
  {"div", "a b", "", "a / b. Integers truncate towards zero, and a zero divisor is an error."},
  {"rem", "a b", "", "The remainder of div, with the sign of a. An integer zero divisor is an error."},
  {"pow", "a b", "", "a to the power b. A negative integer power gives 0 unless a is 1 or -1."},
  {"atan2", "a b", "", "The angle of the point (b, a), for floats."},
  {"max", "a b", "", "The greater; NaN if either is."},
  {"min", "a b", "", "The lesser; NaN if either is."},
  {"and", "a b", "", "Logical for bool, bitwise for integers."},
  {"or", "a b", "", "Logical for bool, bitwise for integers."},
  {"xor", "a b", "", "Logical for bool, bitwise for integers."},
  {"shift_left", "a b", "", "Shifts an integer. A count outside [0, bits) shifts every bit out."},
  {"shift_right", "a b", "", "As shift_left; a signed integer shifts its sign in."},
  {"equal", "a b", "", "a == b, as bool."},
  {"less", "a b", "", "a < b, as bool."},
  {"less_equal", "a b", "", "a <= b, as bool."},
  {"select", "condition a b", "", "a where the bool condition holds, and b elsewhere."},
  {"reduce_sum", "x", "axes:ints", "Sums over ascending axes, which stay with size 1. Empty gives 0."},
  {"reduce_prod", "x", "axes:ints", "As reduce_sum, for products. Empty gives 1."},
  {"reduce_max", "x", "axes:ints", "As reduce_sum, for max. Empty gives -infinity or the lowest value."},
  {"reduce_min", "x", "axes:ints", "As reduce_sum, for min. Empty gives infinity or the highest value."},
  {"argmax", "x", "axis:int",
   "The i64 position of the first NaN, or else of the first maximum, on a non-empty axis, which "
   "stays with size 1."},
  {"argmin", "x", "axis:int", "As argmax, for the minimum."},
  {"cumsum", "x", "axis:int", "Running sums, each including its own element."},
  {"cumprod", "x", "axis:int", "Running products, each including its own element."},
  {"argsort", "x", "axis:int descending:int",
   "The i64 positions that sort an axis. Ties keep their order, and NaN is the greatest value."},
  {"copy", "x", "", "x, dense. A backend that claims it accepts any strides."},
  {"reshape", "x", "shape:sizes", "The same elements in row-major order."},
  {"transpose", "x", "permutation:ints", "Axis i of the result is axis permutation[i] of x."},
  {"broadcast", "x", "shape:sizes", "x stretched to the shape, as in NumPy."},
  {"slice", "x", "starts:sizes steps:sizes shape:sizes",
   "result[i] = x[starts + i * steps] on each axis. Steps may be negative. The host checks the bounds."},
  {"concat", "x*", "axis:int", "The operands one after another along an axis."},
  {"pad", "x value", "low:sizes high:sizes interior:ints",
   "Puts the scalar value before, after and between the elements of each axis. None is negative."},
  {"iota", "", "length:size", "0, 1, ... length - 1, as i64."},
  {"sizes", "", "values:sizes shape:ints dtype:text", "The values, as a small integer or bool tensor."},
  {"gather", "x indices*", "axis:int",
   "NumPy's x[:, ..., i0, i1, ...], with i0 on the axis. The i64 or i32 indices broadcast together, "
   "and their shape replaces the axes that they index. A negative index counts from the end, and "
   "one out of range is an error."},
  {"scatter", "x updates indices*", "axis:int combine:text",
   "A copy of x with updates, which broadcast to the shape that gather would give, merged in "
   "row-major order by \"replace\", \"add\", \"mul\", \"max\" or \"min\"."},
  {"store", "target updates indices*", "axis:int combine:text",
   "scatter in place, with no result. Without indices it covers all of target. A backend that "
   "claims it accepts any strides for target."},
  {"nonzero", "x", "", "The i64 row-major positions of the true elements: a size that depends on data."},
  {"matmul", "a b", "", "[..., m, k] times [..., k, n]. The leading axes broadcast."},
  {"conv", "x weights", "strides:ints dilations:ints low:sizes high:sizes groups:int",
   "Correlates x[batch, channels, ...], padded with zeros by low and high (not negative), with "
   "weights[features, channels / groups, ...]."},
  {"pool", "x", "window:ints strides:ints dilations:ints low:sizes high:sizes combine:text",
   "The \"max\" or the sum (\"add\") of each window over the last axes of x. Padding takes no part."},
};

inline constexpr Word kComposites[] = {
  {"relu", "x", "", "max(x, 0)."},
  {"sigmoid", "x", "", "1 / (1 + exp(-x))."},
  {"silu", "x", "", "x * sigmoid(x)."},
  {"gelu", "x", "", "x * (1 + erf(x / sqrt(2))) / 2."},
  {"gelu_tanh", "x", "", "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2."},
  {"softmax", "x", "axis:int", "exp(x) divided by its sum along an axis."},
  {"log_softmax", "x", "axis:int", "The logarithm of softmax."},
  {"layer_norm", "x scale bias", "epsilon:real",
   "(x - mean) / sqrt(variance + epsilon) * scale + bias over the last axis; scale and bias are vectors."},
  {"rms_norm", "x scale", "epsilon:real", "x / sqrt(mean(x^2) + epsilon) * scale over the last axis."},
  {"attention", "query key value mask?", "scale:real causal:int",
   "softmax(query[b, h, s, d] * key[b, g, t, d]^T * scale + mask) * value[b, g, t, e]. Head i uses "
   "key and value i / (h / g). The mask, of rank 4, broadcasts to [b, h, s, t]. With causal, row i "
   "sees only the columns up to i + t - s."},
  {"conv_transpose", "x weights", "strides:ints dilations:ints low:sizes high:sizes groups:int",
   "The transpose of conv, with weights[channels, features / groups, ...]. low and high are cut "
   "from the full result; a negative one adds zeros."},
  {"matmul_integer", "a b a_zero b_zero", "",
   "matmul(a - a_zero, b - b_zero) in i32, for i8 or u8 operands. Each zero point has its operand's "
   "dtype and broadcasts to it."},
  {"matmul_quantized", "x weights scales zeros", "bits:int",
   "x[..., m, k] times the transpose of (weights - zeros) * scales. weights is u8[n, blocks, bytes], "
   "with 2, 4 or 8 bits to an element, lowest first; what lies beyond k is ignored. scales and zeros "
   "are [n, blocks] in the dtype of x."},
  // Since version 2.
  {"masked_attention", "query key value bias visible lengths?", "scale:real causal:int guard:text",
   "As attention, with the scores select(visible, query * key^T * scale, 0) + bias, so that a hidden "
   "key has no effect. The bool visible broadcasts as the mask does. lengths is i64[b], clamped to "
   "[0, t], and stands for t: the keys and values from there on have no effect. A row's weights are "
   "zeros in place of NaN if guard is \"nan\", or if it is \"empty\" and each score is -infinity; "
   "\"none\" leaves them."},
  {"top_k", "x", "k:size axis:int largest:int",
   "Two results: the first k elements of an axis in argsort's order, which descends if largest, and "
   "their i64 positions."},
  {"conv_integer", "x weights x_zero weights_zero", "strides:ints dilations:ints low:sizes high:sizes groups:int",
   "conv(x - x_zero, weights - weights_zero) in i32, for i8 or u8 operands. Each zero point has its "
   "operand's dtype. x_zero is a scalar, and weights_zero a scalar or a vector over the features."},
  {"matmul_quantized_int8", "x weights scales zeros", "bits:int",
   "matmul_quantized, in which a backend may round each block of x to 8 bits at any precision."},
  {"matmul_narrow", "a b", "", "matmul of a, which is f32, and b, which is f16 or bf16, in f32."},
  {"gather_pages", "pool table skip counts?", "length:size dtype:text",
   "A sequence that lies in pages, as [b, g, length, d] in the dtype. pool is [pages, g, p, d], and "
   "table, which is i64[b, n], lists each item's pages in order, as gather's indices. The sequence "
   "starts at position skip of them, an i64 scalar that is not negative. Where the bool counts, "
   "which broadcasts to [b, g, length, 1], is false, an element that is not finite is read as 0."},
  {"resample", "x indices weights", "axis:int",
   "The sum over t of weights[i, t] * x[..., indices[i, t], ...], with i in place of the axis. x is a "
   "float, and indices is i64. A term whose index lies outside the axis has no effect."},
  {"group_norm", "x scale bias", "groups:int epsilon:real",
   "As layer_norm, over each image and group of neighbouring channels of x[batch, channels, ...]. scale "
   "and bias are vectors over the channels."},
  {"suppress_boxes", "boxes scores least_score most_overlap", "k:size",
   "The i64[b, c, k] positions of the boxes[b, n, 4] that are kept for each row of scores[b, c, n], best "
   "first, and then -1. In argsort's descending order, a box is kept if its score is above the scalar "
   "least_score and its intersection over union with no kept box is above the scalar most_overlap. A "
   "box is its two least coordinates and then its two greatest."},
  {"decode_blocks", "blocks", "format:text",
   "The f32[..., k] that u8[..., bytes] stands for, in GGUF's block format \"q4_0\", \"q4_1\", \"q5_0\", "
   "\"q5_1\", \"q8_0\", \"q4_k\", \"q5_k\" or \"q6_k\"."},
  {"matmul_blocks", "x blocks", "format:text",
   "x[..., m, k], which is f32, times the transpose of decode_blocks of u8[n, bytes]."},
  {"rotary", "x cosines sines", "interleaved:int",
   "Turns each pair (a, b) on the last axis of x into (a * cos - b * sin, a * sin + b * cos). A pair is "
   "two neighbours if interleaved, and else lies half the axis apart. cosines and sines have the rank "
   "of x, and broadcast to its shape with the last axis halved."},
  // Since version 3.
  {"conv_weight_gradient", "x cotangent",
   "window:sizes strides:ints dilations:ints low:sizes high:sizes groups:int",
   "The cotangent of conv's weights, whose last axes are the window, from that of its result."},
  {"max_pool_gradient", "x cotangent", "window:ints strides:ints dilations:ints low:sizes high:sizes",
   "The cotangent of x, a float, from that of its pool by \"max\". Each window's goes to the element "
   "that argmax would choose there, with -infinity for the padding."},
  {"norm_gradient", "x scale cotangent", "epsilon:real centred:int",
   "The cotangent of x, from that of its layer_norm if centred, and else of its rms_norm."},
  {"attention_gradient", "query key value cotangent bias visible lengths?",
   "scale:real causal:int guard:text",
   "Three results: the cotangents of the query, the key and the value, from that of their "
   "masked_attention."},
  {"random_bits", "key first", "count:size words:int",
   "Threefry-2x32 in 20 rounds, under the key i32[..., 2], of the counters first, first + 1, ..., "
   "each with its high word first. first is i64[...]. With 2 words the result is i32[..., count, 2], "
   "and with 1 it is their xor, i32[..., count]."},
};
// clang-format on

constexpr const Word* find_word(std::string_view name) {
  for (const Word& word : kPrimitives) {
    if (word.name == name) return &word;
  }
  for (const Word& word : kComposites) {
    if (word.name == name) return &word;
  }
  return nullptr;
}

}  // namespace tenon::plugins

#endif  // TENON_PLUGINS_VOCABULARY_H_
