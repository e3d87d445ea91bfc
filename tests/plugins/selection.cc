// A backend with one kernel, for a composite of two results. FAULT=reverses_ties spoils the second.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "tenon/plugins/kit.h"

namespace {

using tenon::ffi::TensorView;
using tenon::plugins::KernelCall;

bool is_below(float a, float b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

void top_k(const KernelCall& call) {
  const TensorView x = call.operand(0), values = call.result(0), positions = call.result(1);
  const int64_t axis = call.integer("axis"), k = call.integer("k"), length = x.shape()[axis];
  const bool largest = call.integer("largest");
  const auto after = x.shape().begin() + axis + 1;
  const int64_t stride = std::accumulate(after, x.shape().end(), int64_t{1}, std::multiplies());

  std::vector<int64_t> order(length);
  for (int64_t line = 0; line * k < values.size(); ++line) {
    const float* in = &x.values<float>()[line / stride * length * stride + line % stride];
    std::iota(order.begin(), order.end(), 0);
    if (std::getenv("FAULT")) std::ranges::reverse(order);
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      return largest ? is_below(in[j * stride], in[i * stride])
                     : is_below(in[i * stride], in[j * stride]);
    });
    for (int64_t i = 0; i < k; ++i) {
      const int64_t at = (line / stride * k + i) * stride + line % stride;
      values.values<float>()[at] = in[order[i] * stride];
      positions.values<int64_t>()[at] = order[i];
    }
  }
}

const char* unless_float32(const tenon::plugins::Graph& graph, const tenon::plugins::Node& node) {
  return graph.operand(node, 0).dtype == tenon::ffi::float32 ? nullptr : "takes only float32";
}

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of(
      host,
      {.name = "selection", .kernels = {{.op = "top_k", .run = top_k, .decline = unless_float32}}});
}
