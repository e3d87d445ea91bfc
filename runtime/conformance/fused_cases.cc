// Programs of several nodes, for backends that fuse. All are continuous in whatever is rounded, so
// that the oracle can bound their error.
#include "compiler/ops/ops.h"
#include "runtime/conformance/draft.h"

namespace tenon::conformance {
namespace {

Value activated(Draft& d, Value x) {
  if (!is_floating(x.dtype())) return d.one_in(2) ? relu(x) : -x;
  using Activation = Value (*)(Value);
  const Activation clipped = [](Value v) { return minimum(relu(v), scalar_like(v, 6)); };
  return d.pick<Activation>({relu, relu, gelu, gelu_tanh, silu, sigmoid, tanh, clipped})(x);
}

Value combined(Draft& d, Value a, Value b) {
  if (d.one_in(2)) std::swap(a, b);
  switch (d.between(0, 6)) {
    case 0:
      return a - b;
    case 1:
    case 2:
      return a * b;
    case 3:
      return d.one_in(2) ? maximum(a, b) : minimum(a, b);
    case 4:
      return is_floating(a.dtype()) ? a / (abs(b) + 1) : a ^ b;
    default:
      return a + b;
  }
}

Value next_elementwise(Draft& d, Value x) {
  switch (d.between(0, 5)) {
    case 0:
      return activated(d, x);
    case 1:
      return combined(d, x, scalar_like(x, 3));
    case 2: {
      const Value test = d.input(d.narrowed(x.shape()), Fill::kTies);
      return select(less(test, scalar_like(test, 0)), x, test);
    }
    case 3:
      return combined(
          d, x, convert(d.input(d.narrowed(x.shape()), Fill::kTies, abstract::int8), x.dtype()));
    default:
      return combined(d, x, d.weights(d.one_in(2) ? x.shape() : d.narrowed(x.shape())));
  }
}

Value next_rearranged(Draft& d, Value x) {
  const int64_t axis = d.between(0, x.rank() - 1);
  const Dim length = x.dim(axis), half = floor_div(length, 2);
  switch (d.between(0, 5)) {
    case 0:
      return slice_axis(x, axis, length - 1, length, -1);
    case 1:
      return concat({-slice_axis(x, axis, half, length - half), slice_axis(x, axis, 0, half)},
                    axis);
    case 2:
      return reshape(x, {length, floor_div(element_count(x.shape()), max(length, 1))});
    case 3:
      return x.rank() < 5 ? broadcast(unsqueeze(x, {0}),
                                      [&] {
                                        Shape shape = x.shape();
                                        shape.insert(shape.begin(), 2);
                                        return shape;
                                      }())
                          : x;
    default:
      return transpose(x, d.permutation(x.rank()));
  }
}

Value next_reduced(Draft& d, Value x) {
  const Integers axis{d.one_in(3) ? d.between(0, x.rank() - 1) : -1};
  const Value reduced = d.one_in(2) ? reduce_sum(x, axis) : reduce_max(x, axis);
  return d.one_in(3) ? reduced : x - reduced;
}

using Step = Value (*)(Draft&, Value);

// Some values in the middle are used again later, and some leave the program.
Values chain(Draft& d, Value start, std::initializer_list<Step> steps, int64_t length) {
  Values made{start}, results;
  for (int64_t i = 0; i < length; ++i) {
    Value next = d.pick(steps)(d, made.back());
    const Value earlier = made[d.bits() % made.size()];
    if (d.one_in(3) && earlier.shape() == next.shape()) next = combined(d, next, earlier);
    if (i > 0 && d.one_in(5)) results.push_back(made.back());
    made.push_back(next);
  }
  results.push_back(made.back());
  return results;
}

Values chain_from_input(Draft& d, std::initializer_list<Step> steps) {
  const Value x =
      d.input(d.shape(int(d.between(1, 4)), 0, 0.9), d.one_in(4) ? Fill::kSpiked : Fill::kTame);
  return chain(d, x, steps, d.between(2, 7));
}

// What follows a product in a network: a bias, a residual and an activation, or some of them.
Values epilogue(Draft& d, Value x, const Shape& bias) {
  Values results;
  if (d.one_in(8)) results.push_back(x);
  if (d.one_in(5)) x = x * scalar_like(x, 2);
  if (!d.one_in(4)) x = x + d.weights(d.one_in(5) ? d.narrowed(x.shape()) : bias);
  if (d.one_in(3)) x = combined(d, x, d.input(x.shape()));
  if (!d.one_in(3)) x = activated(d, x);
  if (d.one_in(4)) x = d.input(x.shape()) + x;
  results.push_back(x);
  return results;
}

Values fused_matmul(Draft& d) {
  if (!d.one_in(3)) {
    const Value product = draw_matmul(d, Fill::kTame);
    return epilogue(d, product, {product.dim(-1)});
  }
  const Shape sizes = d.shape(3, 0, 1.2);
  const Value a = d.one_in(2) ? d.input({sizes[0], sizes[1]})
                              : transpose(d.input({sizes[1], sizes[0]}), {1, 0});
  return epilogue(d, matmul(a, transpose(d.input({sizes[2], sizes[1]}), {1, 0})), {sizes[2]});
}

// Constant weights that are large enough for a backend to pack, and to store at a lower precision.
Values fused_weights(Draft& d) {
  const Dim rows = d.size(d.pick({1, 1, 2, 5, 16, 37}));
  const int64_t depth = d.pick({64, 96, 130, 257}), columns = d.pick({64, 80, 131});
  const Value x = d.input({rows, depth});
  const Value weights =
      d.one_in(3) ? transpose(d.weights({columns, depth}), {1, 0}) : d.weights({depth, columns});
  return epilogue(d, matmul(x, weights), {columns});
}

// BLAS libraries have a path of their own for large matrices, and within it a shorter one for those
// whose sizes are multiples of their tiles. The cases differ in the operand that it takes in place.
Values large_matmul(Draft& d) {
  constexpr int64_t kSide = 1024;
  d.is_costly = true;
  const Value a = d.input({kSide, kSide}), b = d.input({kSide, kSide});
  return {matmul(d.number % 2 ? transpose(a, {1, 0}) : a, b)};
}

Values fused_conv(Draft& d) {
  const auto layer = [&](Value x) {
    Shape bias(x.rank() - 1, 1);
    bias[0] = x.dim(1);
    return epilogue(d, x, bias);
  };
  Values results = layer(draw_conv(d, Fill::kTame));
  if (d.one_in(2)) return results;
  // A second layer, since a backend may keep a layout of its own in between.
  Value x = results.back();
  results.pop_back();
  const size_t axes = x.rank() - 2;
  const Window window{Integers(axes, 1), Integers(axes, 1), Shape(axes), Shape(axes)};
  if (d.one_in(2))
    x = pool(x, Integers(axes, 2),
             {Integers(axes, 2), window.dilations, window.low, Shape(axes, 1)}, "max");
  Shape filter(x.rank(), 1);
  filter[0] = d.pick({3, 16});
  filter[1] = x.dim(1);
  for (const Value result : layer(conv(x, d.weights(filter), window, 1))) results.push_back(result);
  return results;
}

Values fused_norm(Draft& d) {
  const Value x = d.input(d.any_shape(1)), sum = x + d.input(x.shape()),
              scale = d.weights({x.dim(-1)});
  const Value normal = d.one_in(2) ? rms_norm(sum, scale, 1e-5)
                                   : layer_norm(sum, scale, d.weights({x.dim(-1)}), 1e-5);
  return d.one_in(2) ? Values{normal} : Values{sum, normal};
}

Values fused_attention(Draft& d) {
  const Dim batch = d.size(d.between(1, 2)), length = d.shape(1, 0, 0.4)[0];
  const int64_t heads = d.between(1, 3), depth = d.pick({4, 16, 32});
  const auto split = [&] {
    return transpose(
        reshape(d.input({batch, length, heads * depth}), {batch, length, heads, depth}),
        {0, 2, 1, 3});
  };
  const Value query = split(), key = split(), value = split();
  const Value mask = d.one_in(2) ? d.input({batch, 1, 1, length}) : Value();
  const Value mixed = attention(query, key, value, mask, 0.25, d.one_in(2));
  return {reshape(transpose(mixed, {0, 2, 1, 3}), {batch, length, heads * depth})};
}

Values fused_gather(Draft& d) {
  const Shape sizes = d.shape(3, 1);
  const Value table = d.weights({sizes[0], sizes[1]});
  const Value rows =
      gather(table, {d.input({sizes[2]}, Fill::kIndex, abstract::int64, sizes[0])}, 0);
  return chain(d, rows, {next_elementwise}, d.between(1, 3));
}

Values fused_dequantize(Draft& d) {
  const Value product = convert(draw_matmul_integer(d), abstract::float32);
  const Shape columns{product.dim(-1)};
  const Value scaled =
      product * d.weights(d.one_in(2) ? columns : Shape(), Fill::kTame, abstract::float32);
  return {scaled + d.weights(columns, Fill::kTame, abstract::float32)};
}

}  // namespace

std::vector<Family> fused_families() {
  return {
      {"fused_elementwise", [](Draft& d) { return chain_from_input(d, {next_elementwise}); }},
      {"fused_layout",
       [](Draft& d) {
         return chain_from_input(d, {next_elementwise, next_rearranged});
       }},
      {"fused_reduction",
       [](Draft& d) {
         return chain_from_input(d, {next_elementwise, next_reduced});
       }},
      {"fused_mixture",
       [](Draft& d) {
         return chain_from_input(d, {next_elementwise, next_rearranged, next_reduced});
       }},
      {"fused_matmul", fused_matmul},
      {"fused_conv", fused_conv},
      {"fused_norm", fused_norm},
      {"fused_attention", fused_attention},
      {"fused_gather", fused_gather},
      {"fused_dequantize", fused_dequantize},
      {"fused_weights", fused_weights},
      {.name = "large_matmul", .draw = large_matmul, .costly_cases = 2},
  };
}

}  // namespace tenon::conformance
