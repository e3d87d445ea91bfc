#include "runtime/conformance/growth.h"

#include <cmath>

#include "compiler/ir/folding.h"
#include "compiler/ops/images.h"
#include "compiler/ops/ops.h"
#include "compiler/ops/table.h"

namespace tenon::conformance {
namespace {

// The end of a chain. An image has its features on axis 1, and all else on the last.
struct Tip {
  Value x;
  bool is_image;

  int64_t feature_axis() const { return is_image ? 1 : x.rank() - 1; }
  int64_t features() const {
    const std::optional<int64_t> count = x.dim(feature_axis()).constant();
    if (!count) fail("the number of features is not known");
    return *count;
  }
  Tip with(Value next) const { return {next, is_image}; }
};

Fill fill_of(const Draft& d) { return d.number % 3 == 1 ? Fill::kPositive : Fill::kTame; }

// Such that a sum over `depth` products is about as large as one of its inputs.
Value layer_weights(Draft& d, const Integers& shape, int64_t depth) {
  const bool cancels = fill_of(d) == Fill::kTame;
  return d.constant(shape, fill_of(d), 3 / (cancels ? std::sqrt(depth) : depth));
}

Value per_feature(Draft& d, Tip tip) {
  Integers shape(tip.x.rank() - tip.feature_axis(), 1);
  shape[0] = tip.features();
  return d.constant(shape, Fill::kTame, 2);
}

Value like(Draft& d, Tip tip) { return d.input(tip.x.shape()); }

Window square_window(int64_t stride, int64_t padding) {
  return {{stride, stride}, {1, 1}, {padding, padding}, {padding, padding}};
}

Value image_of(Tip tip) {
  if (!tip.is_image) fail("it is no image");
  return tip.x;
}

Value rows_of(Tip tip) {
  if (tip.is_image) fail("it is an image");
  return tip.x;
}

Value convolved(Draft& d, Value x, int64_t extent, bool is_depthwise) {
  const int64_t channels = Tip{x, true}.features();
  const int64_t features = is_depthwise ? channels : d.pick({8, 16, 20});
  const int64_t seen = is_depthwise ? 1 : channels;
  const Value weights = layer_weights(d, {features, seen, extent, extent}, seen * extent * extent);
  const int64_t stride = d.pick({1, 1, 2}), padding = d.one_in(4) ? 0 : extent / 2;
  return conv(x, weights, square_window(stride, padding), channels / seen);
}

Value multiplied(Draft& d, Value x) {
  const int64_t depth = Tip{x, false}.features(), columns = d.pick({16, 24, 64, 80});
  if (!d.one_in(4)) return matmul(x, layer_weights(d, {depth, columns}, depth));
  return matmul(x, transpose(layer_weights(d, {columns, depth}, depth), {1, 0}));
}

using Extension = Tip (*)(Draft&, Tip);
using Extensions = std::vector<Extension>;

// clang-format off
const Extensions kScales = {
    [](Draft& d, Tip t) { return t.with(t.x * d.pick({0.5, 4.0})); },
    [](Draft& d, Tip t) { return t.with(t.x * per_feature(d, t)); },
    [](Draft&, Tip t) { return t.with(t.x / 0.25); },
};
const Extensions kBiases = {
    [](Draft& d, Tip t) { return t.with(t.x + per_feature(d, t)); },
    [](Draft& d, Tip t) { return t.with(per_feature(d, t) + t.x); },
    [](Draft& d, Tip t) { return t.with(t.x - per_feature(d, t)); },
};
const Extensions kResiduals = {
    [](Draft& d, Tip t) { return t.with(t.x + like(d, t)); },
    [](Draft& d, Tip t) { return t.with(like(d, t) + t.x); },
    [](Draft& d, Tip t) { return t.with(t.x - like(d, t)); },
    [](Draft& d, Tip t) { return t.with(like(d, t) - t.x); },
    [](Draft& d, Tip t) { return t.with(t.x * like(d, t)); },
};
const Extensions kActivations = {
    [](Draft&, Tip t) { return t.with(relu(t.x)); },
    [](Draft&, Tip t) { return t.with(gelu(t.x)); },
    [](Draft&, Tip t) { return t.with(gelu_tanh(t.x)); },
    [](Draft&, Tip t) { return t.with(silu(t.x)); },
    [](Draft&, Tip t) { return t.with(sigmoid(t.x)); },
    [](Draft&, Tip t) { return t.with(tanh(t.x)); },
    [](Draft& d, Tip t) { return t.with(minimum(relu(t.x), scalar_like(t.x, d.pick({1, 6})))); },
    [](Draft&, Tip t) { return t.with(maximum(t.x, t.x * 0.125)); },
};
const Extensions kSummaries = {
    [](Draft&, Tip t) { return t.with(pool(image_of(t), {2, 2}, square_window(2, 0), "max")); },
    [](Draft&, Tip t) { return t.with(pool(image_of(t), {3, 3}, square_window(2, 1), "max")); },
    [](Draft&, Tip t) { return t.with(pool(image_of(t), {2, 2}, square_window(2, 0), "add")); },
    [](Draft&, Tip t) { return t.with(reduce_sum(image_of(t), {2, 3})); },
    [](Draft&, Tip t) { return t.with(softmax(rows_of(t), -1)); },
    [](Draft& d, Tip t) { return t.with(rms_norm(rows_of(t), per_feature(d, t), 0.25)); },
    [](Draft& d, Tip t) {
      const Value scale = per_feature(d, t);
      return t.with(layer_norm(rows_of(t), scale, per_feature(d, t), 0.25));
    },
};
const Extensions kLayouts = {
    [](Draft&, Tip t) { return Tip{move_axis(image_of(t), 1, -1), false}; },
    [](Draft&, Tip t) { return t.with(move_axis(rows_of(t), 0, -1)); },
    [](Draft& d, Tip t) { return t.with(concat({t.x, like(d, t)}, t.feature_axis())); },
    [](Draft&, Tip t) { return t.with(slice_axis(t.x, t.feature_axis(), 1, t.features() / 2)); },
};
const Extensions kLayers = {
    [](Draft& d, Tip t) { return t.with(convolved(d, image_of(t), 1, false)); },
    [](Draft& d, Tip t) { return t.with(convolved(d, image_of(t), 3, false)); },
    [](Draft& d, Tip t) { return t.with(convolved(d, image_of(t), 3, true)); },
    [](Draft& d, Tip t) { return t.with(multiplied(d, rows_of(t))); },
};
// clang-format on

const Extensions* const kStages[] = {&kScales,    &kBiases,    &kResiduals,  &kActivations,
                                     &kResiduals, &kSummaries, &kLayouts,    &kLayers,
                                     &kBiases,    &kResiduals, &kActivations};

Value draw_image(Draft& d) {
  const Dim batch = d.size(d.between(1, 2), 1), height = d.size(d.between(5, 9), 5);
  const int64_t channels = d.pick({3, 8, 16}), width = d.between(5, 10);
  return d.input({batch, channels, height, width}, fill_of(d));
}

Value draw_rows(Draft& d) {
  Shape shape{d.size(d.pick({1, 2, 7, 16, 21}), 1)};
  if (d.one_in(3)) shape.insert(shape.begin(), 2);
  shape.push_back(d.pick({16, 32, 64, 72, 128}));
  return d.input(shape, fill_of(d));
}

Values start_with_product(Draft& d) { return {multiplied(d, draw_rows(d))}; }

Values start_with_convolution(Draft& d) {
  const Value image = draw_image(d);
  const int64_t extent = d.pick({1, 3, 3});
  return {convolved(d, image, extent, d.one_in(6))};
}

Values start_otherwise(Draft& d) {
  const Tip start = d.one_in(2) ? Tip{draw_image(d), true} : Tip{draw_rows(d), false};
  const Extensions& choices = *d.pick({&kResiduals, &kActivations, &kSummaries, &kSummaries});
  return {choices[d.bits() % choices.size()](d, start).x};
}

Links with_link(Links links, Link next) {
  links.push_back(next);
  return links;
}

}  // namespace

std::vector<Family> growing_families() {
  return {{.name = "grown_matmul", .draw = start_with_product, .grows = true},
          {.name = "grown_conv", .draw = start_with_convolution, .grows = true},
          {.name = "grown_other", .draw = start_otherwise, .grows = true}};
}

Values draw_chain(const Family& family, Draft& draft, const Links& links) {
  if (!is_floating(draft.dtype)) fail("a chain takes floats");
  const Value start = family.draw(draft)[0];
  Tip tip{start, start.rank() == 4};
  Values results;
  for (const Link& link : links) {
    draft.reseed(fmt::format("{} {}", link.stage, link.choice));
    if (draft.one_in(12)) results.push_back(tip.x);  // Something outside uses it too.
    tip = (*kStages[link.stage])[link.choice](draft, tip);
  }
  results.push_back(tip.x);
  return results;
}

Links grow(const std::string& name, const std::function<bool(const Links&)>& fuses) {
  Random random(name + " growth");
  Links chain;
  // A backend may take a pattern only when it is whole, so one link is tried with the next too.
  std::optional<Link> unfinished;
  for (size_t stage = 0; stage < std::size(kStages); ++stage) {
    if (random.one_in(3)) continue;
    const std::vector<int64_t> order = random.permutation(std::ssize(*kStages[stage]));
    const auto extend = [&](const Links& start) {
      for (const size_t choice : order) {
        const Links longer = with_link(start, {stage, choice});
        if (!fuses(longer)) continue;
        chain = longer;
        return true;
      }
      return false;
    };
    const bool has_grown = extend(chain) || (unfinished && extend(with_link(chain, *unfinished)));
    unfinished = has_grown ? std::nullopt : std::optional(Link{stage, size_t(order[0])});
  }
  return chain;
}

}  // namespace tenon::conformance
