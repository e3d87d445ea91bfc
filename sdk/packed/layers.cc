// The layers of networks, and random numbers, under the names that Python gives them.
#include "sdk/packed/conversions.h"

namespace tenon::packed {
namespace {

using ffi::ValueView;
using X = const Array&;
using OptionalArray = const std::optional<Array>&;

// None for "same", or else what goes before and what goes after.
Padding padding_of(ValueView given) {
  if (given.tag() == TENON_NONE) return Padding::same();
  const auto sides = given.as<std::pair<PerAxis, PerAxis>>();
  return {sides.first, sides.second};
}

// From a bias or none, a stride, a padding, a dilation and a number of groups.
ConvOptions conv_options(const ffi::Array& given) {
  return {.bias = given[0].as<std::optional<Array>>(),
          .stride = given[1].as<PerAxis>(),
          .padding = padding_of(given[2]),
          .dilation = given[3].as<PerAxis>(),
          .groups = given[4].as<int64_t>()};
}

template <auto kPool>
Array pool_with(X x, const PerAxis& window, const PerAxis& stride, ValueView padding,
                const PerAxis& dilation, bool counts_padding) {
  return kPool(x, window, {stride, padding_of(padding), dilation, counts_padding});
}

template <auto kDraw>
Array draw_reals(X key, const Shape& shape, ValueView dtype) {
  return kDraw(key, shape, dtype_from(dtype));
}

void add_networks(Table& table) {
  table.emplace_back("conv", [](X x, X weights, const ffi::Array& options) {
    return conv(x, weights, conv_options(options));
  });
  table.emplace_back("conv_transpose",
                     [](X x, X weights, const ffi::Array& options, const PerAxis& put_back) {
                       return conv_transpose(x, weights, conv_options(options), put_back);
                     });
  table.emplace_back("max_pool", pool_with<max_pool>);
  table.emplace_back("avg_pool", pool_with<avg_pool>);
  table.emplace_back("attention", [](X query, X key, X value, OptionalArray mask, bool causal,
                                     std::optional<double> scale) {
    return attention(query, key, value, {mask, causal, scale});
  });
  table.emplace_back("cross_entropy",
                     [](X logits, X labels, std::optional<int64_t> ignored, double smoothing) {
                       return cross_entropy(logits, labels, {ignored, smoothing});
                     });
  table.emplace_back("rms_norm", rms_norm);
  table.emplace_back("group_norm", group_norm);
  table.emplace_back("rotary", rotary);
  table.emplace_back("rotary_embedding", rotary_embedding);
  table.emplace_back("top_k", top_k);
  table.emplace_back("dropout", dropout);
  table.emplace_back("gelu_tanh", gelu_tanh);
}

void add_random(Table& table) {
  table.emplace_back("random_key", [](int64_t seed) { return random::key(seed); });
  table.emplace_back("random_split", random::split);
  table.emplace_back("random_fold_in", random::fold_in);
  table.emplace_back("random_bits", random::bits);
  table.emplace_back("random_uniform", draw_reals<random::uniform>);
  table.emplace_back("random_normal", draw_reals<random::normal>);
  table.emplace_back("random_gumbel", draw_reals<random::gumbel>);
  table.emplace_back("random_truncated_normal",
                     [](X key, X lower, X upper, const Shape& shape, ValueView dtype) {
                       return random::truncated_normal(key, lower, upper, shape, dtype_from(dtype));
                     });
  table.emplace_back("random_bernoulli", random::bernoulli);
  table.emplace_back("random_randint", random::randint);
  table.emplace_back("random_categorical", random::categorical);
  table.emplace_back("random_permutation", random::permutation);
}

}  // namespace

void add_layers(Table& table) {
  add_networks(table);
  add_random(table);
}

}  // namespace tenon::packed
