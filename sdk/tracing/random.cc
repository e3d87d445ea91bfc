#include "tenon/sdk/random.h"

#include <cmath>
#include <numbers>

#include "compiler/ops/random.h"
#include "sdk/tracing/trace.h"

namespace tenon::random {
namespace {

// As int32, in which the backends are quickest.
Array hashed(const Array& key, const Array& first, const Dim& count, int64_t words) {
  return internal::traced([&](internal::Trace& trace) {
    if (key.dtype() != uint32 || key.rank() != 1) {
      compiler::fail("a key is a uint32[2] from random.key or random.split, and not {}",
                     trace.value(key).type().str());
    }
    const compiler::Value signed_key = trace.value(key, abstract::int32);
    return trace.array(random_bits(signed_key, trace.value(first, abstract::int64), count, words));
  });
}

Array words(const Array& key, const Shape& shape) {
  return reshape(hashed(key, 0, abstract::element_count(shape), 1), shape);
}

// Of 63 bits.
Array long_words(const Array& key, const Shape& shape) {
  const Array pairs = astype(hashed(key, 0, abstract::element_count(shape), 2), int64);
  const Array high = pairs[{ellipsis, 0}] & 0x7fffffff, low = pairs[{ellipsis, 1}] & 0xffffffff;
  return reshape(high << 32 | low, shape);
}

void require_real(DType dtype) {
  if (dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64) return;
  internal::fail("TypeError", "random reals are floats of 16 to 64 bits, and not {}", dtype.name());
}

// The dtype in which to work out a result of this one.
DType drawn_in(DType dtype) {
  require_real(dtype);
  return dtype == float64 ? float64 : float32;
}

// Neither 0 nor 1: the middles of the steps of `uniform`.
Array open_uniform(const Array& key, const Shape& shape, DType dtype) {
  return uniform(key, shape, dtype) + (dtype == float64 ? 0x1p-53 : 0x1p-24);
}

// Winitzki's approximation, and then Newton's method.
Array inverse_erf(const Array& y) {
  constexpr double kShape = 0.147;
  const Array logarithm = log1p(-y * y), middle = 2 / (std::numbers::pi * kShape) + logarithm / 2;
  Array x = sign(y) * sqrt(maximum(sqrt(middle * middle - logarithm / kShape) - middle, 0));
  for (int step = 0; step < 3; ++step)
    x = x - (erf(x) - y) * exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return x;
}

}  // namespace

Tensor key(uint64_t seed) {
  return Tensor({static_cast<uint32_t>(seed >> 32), static_cast<uint32_t>(seed)}, {2});
}

Array split(const Array& key, const Dim& count) { return astype(hashed(key, 0, count, 2), uint32); }

Array fold_in(const Array& key, const Array& data) {
  if (data.rank() != 0 || !is_integer(abstract::DType(data.dtype())))
    internal::fail("TypeError", "fold_in takes one integer\n  for several, use vmap");
  return astype(hashed(key, data, 1, 2)[0], uint32);
}

Array bits(const Array& key, const Shape& shape) { return astype(words(key, shape), uint32); }

Array uniform(const Array& key, const Shape& shape, DType dtype) {
  if (dtype == float64) return astype(long_words(key, shape) >> 11, float64) * 0x1p-52;
  require_real(dtype);
  const int fraction_bits = dtype == float32 ? 23 : dtype == float16 ? 10 : 7;
  // The word's first bits, as a fraction. It is signed, so half of them come out one too low.
  const Array first = words(key, shape) & -(int64_t{1} << (32 - fraction_bits));
  const Array fraction = astype(first, float32) * 0x1p-32;
  return astype(where(fraction < 0, fraction + 1, fraction), dtype);
}

// Box and Muller's method.
Array normal(const Array& key, const Shape& shape, DType dtype) {
  const Array keys = split(key);
  const Array radius = sqrt(-2 * log(open_uniform(keys[0], shape, drawn_in(dtype))));
  const Array angle = 2 * std::numbers::pi * uniform(keys[1], shape, drawn_in(dtype));
  return astype(radius * cos(angle), dtype);
}

Array truncated_normal(const Array& key, const Array& lower, const Array& upper, const Shape& shape,
                       DType dtype) {
  constexpr double kNearlyOne = 1 - 0x1p-50;
  const Array low = astype(lower, float64), high = astype(upper, float64);
  const Array first = erf(low / std::numbers::sqrt2), last = erf(high / std::numbers::sqrt2);
  const Array share = first + (last - first) * open_uniform(key, shape, float64);
  const Array x =
      inverse_erf(minimum(maximum(share, -kNearlyOne), kNearlyOne)) * std::numbers::sqrt2;
  return astype(astype(minimum(maximum(x, low), high), drawn_in(dtype)), dtype);
}

Array gumbel(const Array& key, const Shape& shape, DType dtype) {
  return astype(-log(-log(open_uniform(key, shape, drawn_in(dtype)))), dtype);
}

Array bernoulli(const Array& key, const Array& chance, const Shape& shape) {
  return uniform(key, shape) < astype(chance, float32);
}

Array randint(const Array& key, const Shape& shape, const Array& low, const Array& high) {
  const Array first = astype(low, int64);
  return first + long_words(key, shape) % maximum(astype(high, int64) - first, 1);
}

Array categorical(const Array& key, const Array& logits, int64_t axis) {
  return argmax(logits + gumbel(key, logits.shape()), axis);
}

Array permutation(const Array& key, const Dim& count) { return argsort(long_words(key, {count})); }

}  // namespace tenon::random
