// Matrix products, convolution and pooling: sums over axes that views line up.
#include <algorithm>

#include "backends/reference/arithmetic.h"
#include "backends/reference/kernels.h"
#include "backends/reference/temporaries.h"

namespace tenon::reference {
namespace {

// In plain loops one product of matrices can take minutes.
constexpr int64_t kProductsBetweenPolls = 1 << 20;

// sums += a * b at each position of `shape`, to which all three broadcast.
template <class Wide>
void add_products(const KernelCall& call, const Integers& shape, const View& a, const View& b,
                  const View& sums) {
  int64_t since_poll = 0;
  for_each_row(shape, {a, b, sums}, [&](const Rows& rows, int64_t length) {
    since_poll += length;
    if (since_poll >= kProductsBetweenPolls) {
      call.poll();
      since_poll = 0;
    }
    const auto [left, right, total, unused] = rows;
    for (int64_t i = 0; i < length; ++i) {
      total.get<Wide>(i) = add(total.get<Wide>(i), multiply(left.get<Wide>(i), right.get<Wide>(i)));
    }
  });
}

// Both operands, and zeros for their sums.
template <class Wide>
std::tuple<ffi::Tensor, ffi::Tensor, ffi::Tensor> widened_factors(const KernelCall& call) {
  const View left = call.operand(0), right = call.operand(1);
  const auto [a, b, sums] =
      temporaries<Wide>(call, left.shape, right.shape, View(call.result()).shape);
  convert(left, a);
  convert(right, b);
  std::ranges::fill(sums.template values<Wide>(), Wide{0});
  return {a, b, sums};
}

// sums[..., m, 1, n] += a[..., m, k, 1] * b[..., 1, k, n]
void matmul(const KernelCall& call) {
  const View result = call.result();
  with_wide_type(result.dtype, [&]<class Wide>(Wide) {
    const auto [a, b, sums] = widened_factors<Wide>(call);
    Integers shape = result.shape;
    shape.insert(shape.end() - 1, a.shape().back());
    add_products<Wide>(call, shape, View(a).expand(a.rank()), View(b).expand(b.rank() - 2),
                       View(sums).expand(sums.rank() - 1));
    convert(sums, result);
  });
}

// A window that slides over the last axes of a tensor.
class Window {
 public:
  // Gets the outputs for which one position in the window is not padding, and the inputs there.
  using Visit = std::function<void(const View& outputs, const View& inputs, const Integers& tap)>;

  Window(const KernelCall& call, Integers extent)
      : extent_(std::move(extent)),
        strides_(call.integers("strides")),
        dilations_(call.integers("dilations")),
        low_(call.integers("low")) {}

  void for_each_tap(const View& outputs, const View& inputs, const Visit& visit,
                    Integers tap = {}) const {
    const size_t spatial = tap.size();
    if (outputs.size() == 0 || inputs.size() == 0) return;
    if (spatial == extent_.size()) return visit(outputs, inputs, tap);
    const size_t from_end = extent_.size() - spatial;
    const size_t output_axis = outputs.rank() - from_end, input_axis = inputs.rank() - from_end;
    const int64_t stride = strides_[spatial];
    // Taps beyond these meet only padding.
    const int64_t reach = (outputs.shape[output_axis] - 1) * stride;
    const int64_t end_tap =
        std::min(extent_[spatial],
                 steps_to_reach(low_[spatial] + inputs.shape[input_axis], dilations_[spatial]));
    for (tap.push_back(steps_to_reach(low_[spatial] - reach, dilations_[spatial]));
         tap.back() < end_tap; ++tap.back()) {
      // Output i reads input i * stride + shift.
      const int64_t shift = tap.back() * dilations_[spatial] - low_[spatial];
      const int64_t first = steps_to_reach(-shift, stride);
      const int64_t end = std::min(outputs.shape[output_axis],
                                   steps_to_reach(inputs.shape[input_axis] - shift, stride));
      if (first >= end) continue;
      for_each_tap(outputs.slice(output_axis, first, end - first),
                   inputs.slice(input_axis, first * stride + shift, end - first, stride), visit,
                   tap);
    }
  }

 private:
  static int64_t steps_to_reach(int64_t distance, int64_t stride) {
    return distance <= 0 ? 0 : (distance - 1) / stride + 1;
  }

  Integers extent_, strides_, dilations_, low_;
};

// sums[n, g, f, 1, ...] += x[n, g, 1, c, ...] * weights[g, f, c, tap]
void conv(const KernelCall& call) {
  const View result = call.result();
  const int64_t groups = call.integer("groups");
  with_wide_type(result.dtype, [&]<class Wide>(Wide) {
    ffi::Tensor x, weights, sums;
    std::tie(x, weights, sums) = widened_factors<Wide>(call);
    const auto add_tap = [&](const View& outputs, const View& inputs, const Integers& tap) {
      View weight = View(weights).split(0, groups);
      for (size_t i = 0; i < tap.size(); ++i) weight = weight.slice(3 + i, tap[i], 1);
      Integers shape = outputs.shape;
      shape[3] = inputs.shape[3];
      call.poll();
      add_products<Wide>(call, shape, inputs, weight, outputs);
    };
    Window(call, {weights.shape().begin() + 2, weights.shape().end()})
        .for_each_tap(View(sums).split(1, groups).expand(3), View(x).split(1, groups).expand(2),
                      add_tap);
    convert(sums, result);
  });
}

void pool(const KernelCall& call) {
  const View result = call.result();
  const Combine how = combine_named(call.node().text("combine"));
  with_wide_type(result.dtype, [&]<class Wide>(Wide) {
    const ffi::Tensor totals = filled(call, result.shape, identity<Wide>(how, result.dtype));
    const auto add_tap = [&](const View& outputs, const View& inputs, const Integers&) {
      call.poll();
      accumulate(how, inputs, outputs);
    };
    Window(call, call.integers("window")).for_each_tap(totals, call.operand(0), add_tap);
    convert(totals, result);
  });
}

}  // namespace

std::vector<Kernel> product_kernels() {
  return {{"matmul", matmul}, {"conv", conv}, {"pool", pool}};
}

}  // namespace tenon::reference
