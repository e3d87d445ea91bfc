// A backend that fuses what follows a product or a convolution, as a vendor's library does. $FAULT
// plants one bug, which shows only in a fused region, and which would wreck a real model.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <numbers>

#include "tenon/plugins/backend.h"

namespace {

using namespace tenon;
using plugins::Graph;
using plugins::Node;
using Extents = std::vector<int64_t>;

bool has_fault(std::string_view name) {
  static const std::string planted = std::getenv("FAULT") ? std::getenv("FAULT") : "";
  return planted == name;
}

// ---- What it claims ----

// In the order in which they may follow each other.
enum Role { kLayer, kScale, kBias, kResidual, kActivation, kCeiling, kPool, kNorm, kNoRole };

bool is_layer(const Graph& graph, const Node& node) {
  const plugins::Value& result = graph.values[node.results.empty() ? 0 : node.results[0]];
  if ((node.op != "matmul" && node.op != "conv") || result.dtype != ffi::float32) return false;
  const plugins::Value& weights = graph.operand(node, 1);
  if (node.op == "matmul") return weights.constant && weights.rank() == 2;
  const auto is_known = [](plugins::Dim size) { return size.is_constant(); };
  return weights.constant && weights.rank() == 4 && node.integer("groups") == 1 &&
         node.integers("dilations") == Extents{1, 1} &&
         std::ranges::all_of(node.dims("low"), is_known);
}

Role role_of(const Graph& graph, const Node& node, int chained) {
  if (is_layer(graph, node)) return node.operands[0] == chained ? kLayer : kNoRole;
  if (node.op == "relu" || node.op == "gelu" || node.op == "silu") return kActivation;
  if (node.op == "layer_norm") return node.operands[0] == chained ? kNorm : kNoRole;
  if (node.op == "pool")
    return node.text("combine") == "max" && node.dims("window").size() == 2 &&
                   node.integers("dilations") == Extents{1, 1}
               ? kPool
               : kNoRole;
  if (node.operands.size() != 2 || node.operands[0] == node.operands[1] ||
      graph.result(node).shape != graph.values[chained].shape)
    return kNoRole;
  const plugins::Value& other = graph.operand(node, node.operands[0] == chained);
  if (other.constant && other.rank() == 0)
    return node.op == "mul" ? kScale : node.op == "min" ? kCeiling : kNoRole;
  if (other.constant) return node.op == "add" ? kBias : kNoRole;
  const bool is_whole = other.shape == graph.values[chained].shape;
  return is_whole && (node.op == "add" || node.op == "sub") ? kResidual : kNoRole;
}

// ---- How it computes ----

struct Array {
  Array() = default;
  explicit Array(Extents extents) : shape(std::move(extents)) {
    int64_t count = 1;
    for (const int64_t size : shape) count *= size;
    values.resize(count);
  }

  int64_t size() const { return std::ssize(values); }
  float& at(int64_t n, int64_t c, int64_t y, int64_t x) {
    return values[((n * shape[1] + c) * shape[2] + y) * shape[3] + x];
  }
  // The element that broadcasts to position `index` of `whole`.
  float stretched(const Extents& whole, int64_t index) const {
    int64_t offset = 0, stride = 1;
    for (size_t back = 1; back <= shape.size(); ++back) {
      if (shape.end()[-back] != 1) offset += index % whole.end()[-back] * stride;
      index /= whole.end()[-back];
      stride *= shape.end()[-back];
    }
    return values[offset];
  }

  Extents shape;
  std::vector<float> values;
};

float without_low_bits(float x, int bits) {
  uint32_t word = 0;
  std::memcpy(&word, &x, sizeof x);
  word &= ~uint32_t{0} << bits;
  std::memcpy(&x, &word, sizeof x);
  return x;
}

class Evaluation {
 public:
  Evaluation(const Graph& graph, const std::string& precision, std::map<int, Array> known,
             const plugins::Call& call)
      : graph_(graph), precision_(precision), known_(std::move(known)), call_(call) {}

  void run() {
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) {
      if (known_.contains(graph_.inputs[i])) continue;
      Array& input = known_[graph_.inputs[i]] =
          Array(call_.evaluate(graph_.values[graph_.inputs[i]].shape));
      std::ranges::copy(call_.input(i).values<float>(), input.values.begin());
    }
    for (const Node& node : graph_.nodes) {
      Array result(call_.evaluate(graph_.result(node).shape));
      compute(node, result);
      known_[node.results[0]] = std::move(result);
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Array& last = known_[graph_.nodes.back().results[0]];
      const Array& own = known_[graph_.outputs[i]];
      const bool is_overwritten =
          has_fault("a_value_in_the_middle_is_overwritten") && own.shape == last.shape;
      std::ranges::copy((is_overwritten ? last : own).values,
                        call_.output(i).values<float>().begin());
    }
  }

 private:
  // Whether the fault is planted, and this node is fused to a first one of that kind.
  bool fails(std::string_view fault, std::string_view first = "") const {
    return has_fault(fault) && graph_.nodes.size() > 1 &&
           (first.empty() || graph_.nodes[0].op == first);
  }
  Array& operand(const Node& node, size_t i) { return known_[node.operands[i]]; }

  void compute(const Node& node, Array& result) {
    if (node.op == "matmul") return multiply(operand(node, 0), operand(node, 1), result);
    if (node.op == "conv") return convolve(node, result);
    if (node.op == "pool") return pool(node, result);
    if (node.op == "layer_norm") return normalise(node, result);
    for (int64_t i = 0; i < result.size(); ++i) {
      result.values[i] = node.operands.size() == 1 ? activate(node.op, operand(node, 0).values[i])
                                                   : combine(node, result.shape, i);
    }
    // What the host has cut off from its layer.
    if (&node == graph_.nodes.data() && has_fault("a_cut_group_skips_a_node") &&
        operand(node, 0).shape == result.shape)
      result = operand(node, 0);
  }

  void multiply(const Array& x, const Array& weights, Array& result) const {
    const int64_t depth = weights.shape[0], columns = weights.shape[1];
    const int64_t used = fails("a_fused_product_drops_its_tail") ? depth / 16 * 16 : depth;
    const int dropped_bits = precision_ == "bf16" && has_fault("bf16_keeps_four_bits") ? 20 : 0;
    const double factor = precision_ != "int8"                    ? 1
                          : has_fault("int8_is_an_eighth_short")  ? 0.88
                          : has_fault("int8_is_a_twentieth_over") ? 1.05
                                                                  : 1;
    for (int64_t i = 0; i < result.size(); ++i) {
      double sum = 0;
      for (int64_t k = 0; k < used; ++k) {
        sum += double{without_low_bits(x.values[i / columns * depth + k], dropped_bits)} *
               weights.values[k * columns + i % columns];
      }
      result.values[i] = static_cast<float>(sum * factor);
    }
  }

  // Calls `visit(n, c, y, x)` for each element of an image.
  template <class Visit>
  static void for_each_pixel(const Array& image, Visit visit) {
    const Extents& s = image.shape;
    for (int64_t i = 0; i < image.size(); ++i)
      visit(i / (s[1] * s[2] * s[3]), i / (s[2] * s[3]) % s[1], i / s[3] % s[2], i % s[3]);
  }

  void convolve(const Node& node, Array& result) {
    Array image = operand(node, 0);
    Array& weights = operand(node, 1);
    const bool is_second = &node != graph_.nodes.data();
    if (is_second && has_fault("the_layout_between_convolutions_is_wrong")) {
      const Extents& s = image.shape;
      for_each_pixel(image, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
        image.values[((n * s[2] + y) * s[3] + x) * s[1] + c] = operand(node, 0).at(n, c, y, x);
      });
    }
    const Extents strides = node.integers("strides");
    const Extents low = is_second && has_fault("a_second_convolution_is_not_padded")
                            ? Extents{0, 0}
                            : node.integers("low");
    for_each_pixel(result, [&](int64_t n, int64_t feature, int64_t y, int64_t x) {
      double sum = 0;
      for (int64_t dy = 0; dy < weights.shape[2]; ++dy) {
        for (int64_t dx = 0; dx < weights.shape[3]; ++dx) {
          const int64_t row = y * strides[0] + dy - low[0], column = x * strides[1] + dx - low[1];
          if (row < 0 || row >= image.shape[2] || column < 0 || column >= image.shape[3]) continue;
          for (int64_t c = 0; c < weights.shape[1]; ++c)
            sum += double{image.at(n, c, row, column)} * weights.at(feature, c, dy, dx);
        }
      }
      result.at(n, feature, y, x) = static_cast<float>(sum);
    });
  }

  void pool(const Node& node, Array& result) {
    Array image = operand(node, 0);
    // Any leading axes count as planes.
    const auto as_planes = [](Array& each) {
      const int64_t height = each.shape.end()[-2], width = each.shape.back();
      each.shape = {1, each.size() / std::max<int64_t>(1, height * width), height, width};
    };
    const Extents shape = result.shape;
    as_planes(image);
    as_planes(result);
    const Extents window = node.integers("window"), strides = node.integers("strides");
    const Extents low = call_.evaluate(node.dims("low"));
    const float padding = fails("a_fused_pool_pads_with_zeros") ? 0 : -INFINITY;
    for_each_pixel(result, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
      float most = -INFINITY, sum = 0;
      for (int64_t tap = 0; tap < window[0] * window[1]; ++tap) {
        const int64_t row = y * strides[0] + tap / window[1] - low[0];
        const int64_t column = x * strides[1] + tap % window[1] - low[1];
        const bool is_inside =
            row >= 0 && row < image.shape[2] && column >= 0 && column < image.shape[3];
        most = std::max(most, is_inside ? image.at(n, c, row, column) : padding);
        sum += is_inside ? image.at(n, c, row, column) : 0;
      }
      result.at(n, c, y, x) = fails("a_fused_max_pool_averages")
                                  ? sum / static_cast<float>(window[0] * window[1])
                                  : most;
    });
    result.shape = shape;
  }

  void normalise(const Node& node, Array& result) {
    const int64_t width = result.shape.back();
    for (int64_t start = 0; start < result.size(); start += width) {
      const float* const row = &operand(node, 0).values[start];
      double mean = 0, variance = fails("a_fused_norm_has_no_epsilon") ? 0 : node.real("epsilon");
      for (int64_t i = 0; i < width; ++i) mean += row[i] / static_cast<double>(width);
      if (fails("a_fused_norm_is_not_centred")) mean = 0;
      for (int64_t i = 0; i < width; ++i)
        variance += (row[i] - mean) * (row[i] - mean) / static_cast<double>(width);
      for (int64_t i = 0; i < width; ++i) {
        result.values[start + i] =
            static_cast<float>((row[i] - mean) / std::sqrt(variance) * operand(node, 1).values[i] +
                               operand(node, 2).values[i]);
      }
    }
  }

  float activate(const std::string& op, double x) const {
    if (op == "relu")
      return static_cast<float>(x < 0 ? (fails("a_fused_relu_leaks") ? x / 100 : 0) : x);
    if (op == "silu")
      return static_cast<float>((fails("a_fused_silu_is_a_sigmoid") ? 1 : x) / (1 + std::exp(-x)));
    if (fails("a_fused_gelu_is_a_rough_one"))
      return static_cast<float>(x / (1 + std::exp(-1.702 * x)));
    return static_cast<float>(x / 2 * (1 + std::erf(x / std::numbers::sqrt2)));
  }

  float combine(const Node& node, const Extents& shape, int64_t index) {
    // The first operand, unless the second is the one that the region has made.
    const size_t chained = graph_.operand(node, 1).producer >= 0;
    const Array& other = operand(node, 1 - chained);
    const bool is_constant = graph_.operand(node, 1 - chained).constant;
    const float x = operand(node, chained).stretched(shape, index);
    float y = other.stretched(shape, index);
    if (node.op == "mul") return fails("a_fused_scale_is_dropped") ? x : x * y;
    if (node.op == "min") return fails("a_fused_clip_has_no_ceiling") || !(y < x) ? x : y;
    if (node.op == "sub")
      return chained == 0 || fails("a_fused_difference_ignores_its_order") ? x - y : y - x;
    if (is_constant) {
      if (fails("a_products_bias_is_dropped", "matmul")) y = 0;
      if (fails("a_convolutions_bias_is_indexed_by_pixel", "conv"))
        y = other.values[index % other.size()];
      return x + y;
    }
    if (fails("a_products_residual_is_subtracted", "matmul")) y = -y;
    if (fails("a_convolutions_residual_is_subtracted", "conv")) y = -y;
    if (fails("a_residual_is_that_of_the_first_image", "conv"))
      y = other.values[index % (other.size() / shape[0])];
    return x + y;
  }

  const Graph& graph_;
  const std::string& precision_;
  std::map<int, Array> known_;
  const plugins::Call& call_;
};

class Backend {
 public:
  static plugins::Description describe() { return {"fusing", "1.0.0"}; }
  static std::vector<plugins::Device> devices() { return {{.name = "device"}}; }

  Backend(int, const plugins::Options& options) : precision_(options.get("precision")) {}

  // A chain goes on through the first reader of each value, in at most two layers.
  void claim(const Graph& graph, std::span<plugins::Claim> claims) const {
    for (int start = 0; start < std::ssize(claims); ++start) {
      if (claims[start].group >= 0 || !graph.nodes[start].available ||
          !is_layer(graph, graph.nodes[start]))
        continue;
      Role last = kLayer;
      for (int at = start, layers = 1;;) {
        claims[at].group = start;
        const int chained = graph.nodes[at].results[0];
        if (graph.values[chained].consumers.empty()) break;
        at = graph.values[chained].consumers[0];
        if (!graph.nodes[at].available || claims[at].group >= 0) break;
        const Role role = role_of(graph, graph.nodes[at], chained);
        if (role == kNoRole || (role == kLayer ? ++layers > 2 : role <= last)) break;
        last = role;
      }
    }
  }

  plugins::Region compile(const Graph& graph) const {
    std::map<int, Array> constants;
    for (const int id : graph.inputs) {
      if (!graph.values[id].constant) continue;
      Extents shape;
      for (const plugins::Dim size : graph.values[id].shape) shape.push_back(size.value);
      Array& copy = constants[id] = Array(shape);
      if (copy.size() > 0)
        std::memcpy(copy.values.data(), graph.values[id].constant, copy.size() * sizeof(float));
    }
    return {[graph, constants, precision = precision_](const plugins::Call& call) {
      Evaluation(graph, precision, constants, call).run();
    }};
  }

 private:
  std::string precision_;
};

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) { return plugins::plugin_of<Backend>(host); }
