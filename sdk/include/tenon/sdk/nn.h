// The layers of neural networks, for use inside `jit` and `trace`. Images are
// [batch, channels, ...], with one to three spatial axes. Activations are in functions.h.
#pragma once

#include <utility>

#include "tenon/sdk/functions.h"

namespace tenon {

// One number for each spatial axis, or one for all of them.
using PerAxis = std::vector<int64_t>;

// What is added round an image.
struct Padding {
  Padding(int64_t each_side = 0) : before{each_side}, after{each_side} {}
  Padding(PerAxis low, PerAxis high) : before(std::move(low)), after(std::move(high)) {}
  // As much as makes each size that of the input over the stride, rounded up. An odd one out goes
  // after.
  static Padding same() {
    Padding padding;
    padding.is_same = true;
    return padding;
  }

  PerAxis before, after;
  bool is_same = false;
};

struct ConvOptions {
  std::optional<Array> bias = {};  // One for each feature.
  PerAxis stride = {1};
  Padding padding = {};
  PerAxis dilation = {1};
  int64_t groups = 1;
};

// Correlates x with weights[features, channels / groups, ...]. `jit` compiles once for each shape
// of the weights.
Array conv(const Array& x, const Array& weights, const ConvOptions& options = {});
// The transpose of that, with weights[channels, features / groups, ...]. The padding is cut from
// the result, and `output_padding` is put back after each axis. "Same" multiplies each size by the
// stride.
Array conv_transpose(const Array& x, const Array& weights, const ConvOptions& options = {},
                     const PerAxis& output_padding = {0});

struct PoolOptions {
  PerAxis stride = {};  // By default, the window.
  Padding padding = {};
  PerAxis dilation = {1};
  bool counts_padding = true;  // Whether an average takes the padding as zeros.
};

Array max_pool(const Array& x, const PerAxis& window, const PoolOptions& options = {});
Array avg_pool(const Array& x, const PerAxis& window, const PoolOptions& options = {});

// x / sqrt(mean(x²) + epsilon) * scale, over the last axis.
Array rms_norm(const Array& x, const Array& scale = 1, double epsilon = 1e-6);
// As layer_norm, over each image and group of neighbouring channels. The scale and the bias are
// for each channel.
Array group_norm(const Array& x, int64_t groups, const Array& scale = 1, const Array& bias = 0,
                 double epsilon = 1e-5);

struct AttentionOptions {
  // It broadcasts to [..., heads, queries, keys]. A float is added to the scores, and a bool says
  // which keys are seen. A query that sees none gives zeros.
  std::optional<Array> mask = {};
  bool causal = false;  // Each query sees the keys up to its own, the last query's being the last.
  std::optional<double> scale = {};  // By default, one over the square root of a head's size.
};

// softmax(query · keyᵀ * scale) · value, each [..., heads, length, size]. There may be fewer heads
// of keys and values, each of which serves a run of the query's.
Array attention(const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options = {});

// Turns each pair (a, b) on the last axis into (a cos - b sin, a sin + b cos). A pair is two
// neighbours if `interleaved`, and else lies half the axis apart. The factors broadcast to x with
// that axis halved.
Array rotary(const Array& x, const Array& cosines, const Array& sines, bool interleaved = false);
// The same, by the angles position / base^(2 i / size) for pair i. The positions broadcast to x
// without its last axis.
Array rotary_embedding(const Array& x, const Array& positions, double base = 10000,
                       bool interleaved = false);

// The k greatest or least elements of an axis, in that order, and their positions.
std::pair<Array, Array> top_k(const Array& x, const Dim& k, int64_t axis = -1, bool largest = true);

// Zeros each element with the chance `rate`, and divides the others by 1 - rate. See random.h.
Array dropout(const Array& key, const Array& x, const Array& rate);

struct CrossEntropyOptions {
  std::optional<int64_t> ignore_index = {};  // A label whose loss is zero.
  double label_smoothing = 0;                // The share that is spread over all the classes.
};

// The loss of each row of logits[..., classes]. The labels are integers [...], or else chances of
// the logits' shape.
Array cross_entropy(const Array& logits, const Array& labels,
                    const CrossEntropyOptions& options = {});

// GELU by its approximation with tanh.
Array gelu_tanh(const Array& x);

}  // namespace tenon
