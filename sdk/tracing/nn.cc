// The layers of nn.h, but for those in images.cc.
#include "tenon/sdk/nn.h"

#include <cmath>

#include "compiler/ops/attention.h"
#include "compiler/ops/images.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/rotary.h"
#include "sdk/tracing/promotion.h"
#include "tenon/sdk/random.h"

namespace tenon {
namespace {

bool holds_floats(const Array& x) { return is_floating(abstract::DType(x.dtype())); }

// A scale or a bias, of the dtype of x and with one element for each position on an axis.
compiler::Value vector_along(const Array& given, const Array& x, int64_t axis) {
  return internal::Trace::current().value(broadcast_to(astype(given, x.dtype()), {x.dim(axis)}));
}

Array with_rank(const Array& x, size_t rank) {
  if (x.rank() >= rank) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(x, shape);
}

// [..., heads, rows, columns] with its leading axes, which broadcast to `leading`, as one.
Array with_one_batch(const Array& given, const Shape& leading) {
  const Array x = with_rank(given, std::max<size_t>(leading.size(), 1) + 3);
  if (leading.size() <= 1) return x;
  const Shape own = x.shape();
  Shape whole = leading, merged{abstract::element_count(leading)};
  for (Shape* shape : {&whole, &merged}) shape->insert(shape->end(), own.end() - 3, own.end());
  return reshape(broadcast_to(x, whole), merged);
}

Array losses_by_label(const Array& logs, const Array& labels, const CrossEntropyOptions& options) {
  const Array is_ignored =
      options.ignore_index ? equal(labels, *options.ignore_index) : Array(false);
  // A negative label would count from the end, so it is made to be out of range.
  const Array wide = astype(labels, int64);
  const Array positions = where(is_ignored, 0, where(wide < 0, logs.dim(-1), wide));
  Array losses = -squeeze(take_along_axis(logs, expand_dims(positions, {-1}), -1), {-1});
  if (options.label_smoothing != 0)
    losses =
        (1 - options.label_smoothing) * losses - options.label_smoothing * mean(logs, Axes{-1});
  return options.ignore_index ? where(is_ignored, 0, losses) : losses;
}

}  // namespace

Array rms_norm(const Array& x, const Array& scale, double epsilon) {
  return internal::traced([&](internal::Trace& trace) {
    const compiler::Value gain = vector_along(scale, x, -1);
    return trace.array(compiler::rms_norm(trace.value(x), gain, epsilon));
  });
}

Array group_norm(const Array& x, int64_t groups, const Array& scale, const Array& bias,
                 double epsilon) {
  return internal::traced([&](internal::Trace& trace) {
    const compiler::Value gain = vector_along(scale, x, 1), shift = vector_along(bias, x, 1);
    return trace.array(compiler::group_norm(trace.value(x), gain, shift, groups, epsilon));
  });
}

Array attention(const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options) {
  Shape shape = query.shape();
  const Array mixed = internal::traced([&](internal::Trace& trace) {
    if (query.rank() < 2 || key.rank() != query.rank() || value.rank() != query.rank())
      compiler::fail("attention takes three arrays [..., heads, length, size] of one rank");
    const Shape leading(shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 3));
    const abstract::DType dtype = internal::strong(internal::promoted({query, key, value}));
    const auto heads = [&](const Array& x) {
      return trace.value(with_one_batch(x, leading), dtype);
    };
    const compiler::Value queries = heads(query), keys = heads(key), values = heads(value);
    compiler::AttentionOptions masks{
        .scale = options.scale ? *options.scale : 1 / std::sqrt(trace.value_of(shape.back())),
        .causal = options.causal,
        .guard = options.mask ? compiler::Guard::kEmpty : compiler::Guard::kNone};
    if (options.mask && options.mask->dtype() == boolean) {
      masks.hide(trace.value(with_one_batch(*options.mask, leading)),
                 scalar_like(queries, -INFINITY));
    } else if (options.mask) {
      masks.bias = heads(*options.mask);
    }
    return trace.array(compiler::attention(queries, keys, values, masks));
  });
  shape.back() = value.dim(-1);
  return reshape(mixed, shape);
}

Array rotary(const Array& x, const Array& cosines, const Array& sines, bool interleaved) {
  return internal::traced([&](internal::Trace& trace) {
    const auto factors = [&](const Array& given) {
      return trace.value(with_rank(astype(given, x.dtype()), x.rank()));
    };
    const compiler::Value first = factors(cosines), second = factors(sines);
    return trace.array(compiler::rotary(trace.value(x), first, second, interleaved));
  });
}

Array rotary_embedding(const Array& x, const Array& positions, double base, bool interleaved) {
  const Dim pairs = floor_div(x.dim(-1), 2);
  // In float32, the angle of a far position would be off by a visible part of a turn.
  const Array rates = power(base, -astype(arange(pairs), float64) / pairs);
  const Array angles = expand_dims(astype(positions, float64), {-1}) * rates;
  return rotary(x, cos(angles), sin(angles), interleaved);
}

std::pair<Array, Array> top_k(const Array& x, const Dim& k, int64_t axis, bool largest) {
  return internal::traced([&](internal::Trace& trace) {
    const Arrays both = trace.arrays(compiler::top_k(trace.value(x), k, axis, largest));
    return std::pair(both[0], both[1]);
  });
}

Array dropout(const Array& key, const Array& x, const Array& rate) {
  const Array kept = 1.0 - rate;
  const Array factor = astype(1 / where(kept > 0, kept, 1), x.dtype());
  return where(random::bernoulli(key, kept, x.shape()), x * factor, 0);
}

Array cross_entropy(const Array& logits, const Array& labels, const CrossEntropyOptions& options) {
  const Array logs = log_softmax(logits, -1);
  if (labels.rank() + !holds_floats(labels) != logits.rank()) {
    internal::fail("TraceError",
                   "the labels {} do not fit the logits {}\n  give an integer for each "
                   "row, or a chance for each class",
                   abstract::str(labels.shape()), abstract::str(logits.shape()));
  }
  if (!holds_floats(labels)) return losses_by_label(logs, labels, options);
  const double smoothing = options.label_smoothing;
  const Array chances = smoothing == 0
                            ? labels
                            : labels * (1 - smoothing) +
                                  smoothing * astype(1.0 / Array(logits.dim(-1)), labels.dtype());
  // A class that is ruled out, and has no chance, adds nothing.
  return -sum(chances * where(equal(chances, 0) & ~isfinite(logs), 0, logs), Axes{-1});
}

Array gelu_tanh(const Array& x) {
  return internal::traced([&](internal::Trace& trace) {
    return trace.array(compiler::gelu_tanh(trace.value(holds_floats(x) ? x : astype(x, float32))));
  });
}

}  // namespace tenon
