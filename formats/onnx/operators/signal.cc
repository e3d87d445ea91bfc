// Fourier transforms, and the windows and filters that go with them.
#include <cmath>
#include <numbers>

#include "compiler/ops/control.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/sliding.h"

namespace tenon::formats::onnx {
namespace {

// A longer transform is split, if its length is known and has factors.
constexpr int64_t kLongestDirectTransform = 256, kLongestSplit = int64_t{1} << 26;
// A longer one that cannot be split is a convolution.
constexpr int64_t kLongestMatrix = 1024;

struct Complex {
  Value real;
  Value imaginary;  // Value{} for a real signal.

  template <class Change>
  Complex map(Change change) const {
    return {change(real), imaginary ? change(imaginary) : imaginary};
  }
};

Dim one_size(Value scalar) { return as_sizes(reshape(scalar, {}))[0]; }

// exp(±2πi j k / n), for j below `rows` and k below `columns`.
Complex twiddles(Value like, const Dim& rows, const Dim& columns, const Dim& n, bool inverse) {
  Builder& builder = *like.builder;
  const Value turns =
      convert(iota(builder, n), abstract::float64) / size(builder, n, abstract::float64);
  const Value angles = turns * ((inverse ? 2 : -2) * std::numbers::pi);
  const Value powers =
      rem(positions(builder, rows, 0, 2) * iota(builder, columns), size(builder, n));
  return Complex{cos(angles), sin(angles)}.map(
      [&](Value table) { return gather(convert(table, like.dtype()), {powers}, 0); });
}

Complex complex_product(const Complex& a, const Complex& b, Value (*times)(Value, Value)) {
  const Complex partial{times(a.real, b.real), times(a.real, b.imaginary)};
  if (!a.imaginary) return partial;
  return {partial.real - times(a.imaginary, b.imaginary),
          partial.imaginary + times(a.imaginary, b.real)};
}

// The greatest factor that is no more than the square root.
int64_t middle_factor(int64_t n) {
  auto factor = static_cast<int64_t>(std::sqrt(n));
  while (n % factor != 0) --factor;
  return factor;
}

// The last axis cut to a length, or padded to it with zeros.
Value with_length(Value x, const Dim& length) {
  Shape added(x.rank());
  added.back() = length - x.dim(-1);
  return pad(x, scalar_like(x, 0), Shape(x.rank()), added);
}

Complex on_unit_circle(Value half_turns) {
  const Value angles = half_turns * std::numbers::pi;
  return {cos(angles), sin(angles)};
}

Complex operator*(const Complex& a, const Complex& b) {
  return complex_product(a, b, compiler::operator*);
}

// Pease's radix-2 transform of a last axis of 2^stages, whose stages all have one shape, so that a
// loop can run them. The frequencies come in bit-reversed order. Backwards, it takes them so.
Complex butterflies(const Complex& x, const Dim& half, const Dim& stages, bool backwards) {
  Builder& builder = *x.real.builder;
  const Shape whole = x.real.shape(), leading(whole.begin(), whole.end() - 1);
  const Value strides = shift_left(size(builder, 1), iota(builder, stages));
  const Values last =
      scan(builder, stages, {x.real, x.imaginary}, {strides}, backwards,
           [&](const Values& given) -> Values {
             const Complex y{given[0], given[1]};
             const Value j = iota(builder, half);
             const Value turn = convert(j - rem(j, given[2]), abstract::float64) /
                                size(builder, half, abstract::float64);
             if (backwards) {
               const Complex pairs = y.map([&](Value part) {
                 return reshape(part, joined({leading, {half, 2}}));
               });
               const Complex a = pairs.map([](Value part) { return pick(part, -1, 0); });
               const Complex b =
                   pairs.map([](Value part) { return pick(part, -1, 1); }) * on_unit_circle(turn);
               return {concat({a.real + b.real, a.real - b.real}, -1),
                       concat({a.imaginary + b.imaginary, a.imaginary - b.imaginary}, -1)};
             }
             const Complex a = y.map([&](Value part) { return slice_axis(part, -1, 0, half); });
             const Complex b = y.map([&](Value part) { return slice_axis(part, -1, half, half); });
             const Complex odd =
                 Complex{a.real - b.real, a.imaginary - b.imaginary} * on_unit_circle(-turn);
             const auto interleaved = [&](Value first, Value second) {
               return reshape(concat({unsqueeze(first, {-1}), unsqueeze(second, {-1})}, -1), whole);
             };
             return {interleaved(a.real + b.real, odd.real),
                     interleaved(a.imaginary + b.imaginary, odd.imaginary)};
           });
  return {last[0], last[1]};
}

// Bluestein's: jk = (j² + k² - (k - j)²) / 2, which makes any transform a convolution with a chirp.
Complex fourier_by_convolution(const Complex& x, const Dim& bins, bool inverse) {
  Builder& builder = *x.real.builder;
  const Value one = size(builder, 1), n = size(builder, x.real.dim(-1));
  const Value bits =
      reduce_sum(convert(less(shift_left(one, iota(builder, 62)), n), abstract::int64), {0});
  const Dim half = one_size(shift_left(one, bits)), stages = one_size(bits + one),
            length = 2 * half;
  const auto chirp = [&](Value j, double sign) {
    return on_unit_circle(convert(rem(j * j, n + n), abstract::float64) /
                          convert(n, abstract::float64) * sign);
  };
  const double sign = inverse ? 1 : -1;
  const Value j = iota(builder, length);
  const Complex padded =
      x.map([&](Value part) { return with_length(convert(part, abstract::float64), length); });
  const Complex signal = butterflies(padded * chirp(j, sign), half, stages, false);
  const Complex filter =
      butterflies(chirp(minimum(j, size(builder, length) - j), -sign), half, stages, false);
  const Complex sums = butterflies(signal * filter, half, stages, true).map([&](Value part) {
    return gather(part, {iota(builder, bins)}, part.rank() - 1) /
           size(builder, length, abstract::float64);
  });
  return (sums * chirp(iota(builder, bins), sign)).map([&](Value part) {
    return convert(part, x.real.dtype());
  });
}

Complex fourier_without_factors(const Complex& x, const Dim& bins, bool inverse) {
  const Dim n = x.real.dim(-1);
  Builder& builder = *x.real.builder;
  const auto parts = [](const Complex& y) { return Values{y.real, y.imaginary}; };
  const Values y = cond(
      less_equal(size(builder, n), size(builder, kLongestMatrix)),
      [&] {
        return parts(complex_product(x, twiddles(x.real, n, bins, n, inverse), matrix_product));
      },
      [&] { return parts(fourier_by_convolution(x, bins, inverse)); });
  return {y[0], y[1]};
}

// The first `bins` frequencies of the last axis, by Cooley and Tukey's split where it applies.
Complex fourier(const Complex& x, const Dim& bins, bool inverse) {
  const Dim n = x.real.dim(-1);
  const int64_t known = n.constant().value_or(0);
  const int64_t rows =
      known > kLongestDirectTransform && known <= kLongestSplit ? middle_factor(known) : 1;
  if (rows == 1) return fourier_without_factors(x, bins, inverse);

  const int64_t columns = known / rows;
  const Shape whole = x.real.shape(), leading(whole.begin(), whole.end() - 1);
  const auto turned = [](Value part) { return move_axis(part, -1, -2); };
  Complex y = x.map([&](Value part) { return reshape(part, joined({leading, {rows, columns}})); });
  y = fourier(y.map(turned), rows, inverse);
  y = y * twiddles(x.real, columns, rows, n, inverse);
  y = fourier(y.map(turned), columns, inverse).map(turned);
  return y.map([&](Value part) { return slice_axis(reshape(part, whole), -1, 0, bins); });
}

Complex complex_parts(Value x) {
  const auto part = [&](int i) { return pick(widened(x), -1, i); };
  if (x.dim(-1) == 1) return {part(0)};
  x.builder->require(x.dim(-1), Relation::kEqual, 2,
                     "the last axis must hold a real part, or a real and an imaginary one");
  return {part(0), part(1)};
}

Value interleaved_parts(const Complex& x, DType dtype) {
  const Complex columns = x.map([](Value part) { return unsqueeze(part, {-1}); });
  return convert(x.imaginary ? concat({columns.real, columns.imaginary}, -1) : columns.real, dtype);
}

Value dft(const Node& node) {
  const Integers given = node.has(2) ? node.known_integers(2) : Integers{};
  const int64_t fallback = node.opset < 20 ? node.integer("axis", 1) : -2;
  const int64_t axis = normalise_axis(given.empty() ? fallback : given[0], node[0].rank());
  if (axis == node[0].rank() - 1) fail("the last axis holds the complex parts, so is not a signal");
  const bool inverse = node.integer("inverse", 0), onesided = node.integer("onesided", 0);
  const bool to_real = inverse && onesided;
  const Dim present = node[0].dim(axis);
  const Dim n = node.has(1) ? one_size(node[1]) : to_real ? 2 * (present - 1) : present;
  const Dim half = floor_div(n, 2) + 1;

  Complex x = complex_parts(node[0]).map([&](Value part) { return move_axis(part, axis, -1); });
  if (to_real) {
    // Each frequency stands for its conjugate too, unless it is its own.
    const Value own =
        equal(rem(iota(node.builder, half) * 2, size(node.builder, n)), size(node.builder, 0));
    const Value copies = 2 - convert(own, x.real.dtype());
    x = x.map([&](Value part) { return with_length(part, half) * copies; });
  }
  x = x.map([&](Value part) { return with_length(part, n); });
  Complex y = fourier(x, onesided && !inverse ? half : n, inverse);
  if (to_real) y.imaginary = {};
  if (inverse) y = y.map([&](Value part) { return part / size(node.builder, n, part.dtype()); });
  y = y.map([&](Value part) { return move_axis(part, -1, axis); });
  return interleaved_parts(y, node[0].dtype());
}

Value stft(const Node& node) {
  // PyTorch leaves out the last axis of a real signal.
  const Complex signal = node[0].rank() == 2 ? Complex{widened(node[0])} : complex_parts(node[0]);
  require_rank(signal.real, 2, "the signal, without its complex parts,");
  const Dim length = signal.real.dim(1), step = one_size(node[1]);
  const Dim n = node.has(2) ? node[2].dim(0) : node.has(3) ? one_size(node[3]) : length;
  if (node.has(2)) require_rank(node[2], 1, "the window");
  if (node.has(3)) {
    node.builder.require(one_size(node[3]), Relation::kEqual, n,
                         "frame_length is not the window's length");
  }
  node.builder.require(1, Relation::kLessEqual, step, "frame_step must be positive");
  node.builder.require(n, Relation::kLessEqual, length, "the signal is shorter than a frame");
  const Value starts = positions(node.builder, floor_div(length - n, step) + 1, 0, 2);
  const Value samples = starts * size(node.builder, step) + iota(node.builder, n);
  const Complex frames = signal.map([&](Value part) {
    const Value cut = gather(part, {samples}, 1);
    return node.has(2) ? cut * widened(node[2]) : cut;
  });
  const Dim bins = node.integer("onesided", 1) ? floor_div(n, 2) + 1 : n;
  return interleaved_parts(fourier(frames, bins, false), node[0].dtype());
}

// a - b cos θ + c cos 2θ, over one turn.
Value cosine_window(const Node& node, double a, double b, double c) {
  const Dim length = one_size(node[0]), period = node.integer("periodic", 1) ? length : length - 1;
  const Value angles = convert(iota(node.builder, length), abstract::float64) *
                       (2 * std::numbers::pi) / size(node.builder, period, abstract::float64);
  return convert(a - b * cos(angles) + c * cos(2 * angles),
                 node.dtype("output_datatype", abstract::float32));
}

Value blackman_window(const Node& node) { return cosine_window(node, 0.42, 0.5, 0.08); }
Value hann_window(const Node& node) { return cosine_window(node, 0.5, 0.5, 0); }

Value hamming_window(const Node& node) {
  if (node.opset < 29) return cosine_window(node, 25. / 46, 21. / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

// Triangles whose corners are evenly spaced in mels, and then rounded down to whole bins.
Value mel_weight_matrix(const Node& node) {
  const auto real = [](Value x) { return convert(x, abstract::float64); };
  const Dim filters = one_size(node[0]), bins = floor_div(one_size(node[1]), 2) + 1;
  const Value low = log1p(real(node[3]) / 700), high = log1p(real(node[4]) / 700);
  const Value step = (high - low) / real(size(node.builder, filters + 2));
  const Value hertz = 700 * expm1(low + real(iota(node.builder, filters + 2)) * step);
  const Value corners = floor((real(node[1]) + 1) * hertz / real(node[2]));
  const auto corner = [&](int i) { return slice_axis(corners, 0, i, filters); };
  const Value bin = real(positions(node.builder, bins, 0, 2)), one = scalar_like(bin, 1);
  const Value side = select(less(bin, corner(1)), corner(1) - corner(0), corner(2) - corner(1));
  return convert(relu(1 - abs(bin - corner(1)) / maximum(side, one)),
                 node.dtype("output_datatype", abstract::float32));
}

constexpr Operator kSignals[] = {
    {"BlackmanWindow", blackman_window},    {"DFT", dft},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft},
};

}  // namespace

Family signal_operators() { return kSignals; }

}  // namespace tenon::formats::onnx
