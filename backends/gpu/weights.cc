// Packs constant weights as [n, k], so that the product with a single row reads memory in order.
#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>
#include <utility>

#include "backends/gpu/dataflow.h"
#include "backends/gpu/scalars.h"
#include "tenon/plugins/narrow_floats.h"

namespace tenon::gpu {
namespace {

// A product with constant weights, and the constant vector that is then added to it, if any.
struct Layer {
  int node;
  int weights;
  bool transposed;  // Whether the constant is [n, k] already.
  int64_t k, n;
  int bias = -1, bias_node = -1;
};

template <class From, class To>
void transpose_into(const Layer& layer, const char* from, char* to) {
  constexpr int64_t kTile = 32;
  const int64_t k_stride = layer.transposed ? 1 : layer.n,
                n_stride = layer.transposed ? layer.k : 1;
  for (int64_t first_n = 0; first_n < layer.n; first_n += kTile) {
    for (int64_t first_k = 0; first_k < layer.k; first_k += kTile) {
      for (int64_t n = first_n; n < std::min(first_n + kTile, layer.n); ++n) {
        for (int64_t k = first_k; k < std::min(first_k + kTile, layer.k); ++k) {
          From element;
          std::memcpy(&element, from + (k * k_stride + n * n_stride) * sizeof(From), sizeof(From));
          reinterpret_cast<To*>(to)[n * layer.k + k] = To(element);
        }
      }
    }
  }
}

auto transposer(DType from, DType to) {
  if (from == to) {
    return from.bits == 16   ? transpose_into<uint16_t, uint16_t>
           : from.bits == 32 ? transpose_into<uint32_t, uint32_t>
                             : transpose_into<uint64_t, uint64_t>;
  }
  return to == ffi::float16 ? transpose_into<float, plugins::Float16>
                            : transpose_into<float, plugins::BFloat16>;
}

class Packing {
 public:
  Packing(Dataflow& flow, const Abilities& abilities, const Upload& upload)
      : flow_(flow), abilities_(abilities), upload_(upload), replacements_(flow.nodes.size()) {}

  void run() {
    // Layers are siblings if they have one left operand and one dtype, and all or none a bias.
    std::map<std::tuple<int, std::string, bool>, std::vector<Layer>> siblings;
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      const std::optional<Layer> layer = as_layer(i);
      if (!layer) continue;
      if (is_only_user(*layer)) {
        siblings[{flow_.nodes[i].operands[0], packed_dtype(*layer).name(), layer->bias >= 0}]
            .push_back(*layer);
      } else {
        pack_alone(*layer);
      }
    }
    for (const auto& [left, layers] : siblings) {
      layers.size() == 1 ? pack_alone(layers[0]) : pack_together(layers);
    }
    std::vector<Node> nodes;
    for (size_t i = 0; i < flow_.nodes.size(); ++i) {
      if (!replacements_[i]) replacements_[i] = {std::move(flow_.nodes[i])};
      std::ranges::move(*replacements_[i], std::back_inserter(nodes));
    }
    flow_.nodes = std::move(nodes);
    flow_.link();
  }

 private:
  std::optional<Layer> as_layer(int index) const {
    const Node& node = flow_.nodes[index];
    if (node.op != "matmul") return {};
    const FlowTensor& right = flow_.operand(node, 1);
    const Node* transpose = flow_.made_by(node.operands[1], "transpose");
    const int weights = transpose ? transpose->operands[0] : node.operands[1];
    if (!flow_.tensors[weights].constant || right.rank() != 2 ||
        right.count().constant().value_or(0) == 0 || !is_float(right.dtype)) {
      return {};
    }
    Layer layer{index, weights, transpose && transpose->integers("permutation")[0] == 1,
                *right.shape[0].constant(), *right.shape[1].constant()};
    if (const Node* add = flow_.only_used_by(node.results[0], "add")) {
      const int other = add->operands[add->operands[0] == node.results[0]];
      if (flow_.tensors[other].constant && flow_.tensors[other].shape == Sizes{layer.n}) {
        layer.bias = other;
        layer.bias_node = add - flow_.nodes.data();
      }
    }
    return layer;
  }

  bool is_only_user(const Layer& layer) const {
    return flow_.tensors[layer.weights].consumers.size() == 1 &&
           flow_.only_used_by(flow_.nodes[layer.node].operands[1], "matmul");
  }

  DType packed_dtype(const Layer& layer) const {
    const DType dtype = flow_.tensors[layer.weights].dtype;
    return dtype == ffi::float32 ? abilities_.weight_dtype : dtype;
  }

  int add_packed(DType dtype, Sizes shape, std::span<const char> bytes) {
    const int tensor = flow_.add_tensor(dtype, std::move(shape));
    flow_.tensors[tensor].packed = upload_(bytes);
    return tensor;
  }

  // The layers' weights, one above another.
  int stack_weights(std::span<const Layer> layers) {
    const DType dtype = packed_dtype(layers[0]);
    const int64_t row_bytes = layers[0].k * size_of(dtype);
    int64_t rows = 0;
    for (const Layer& layer : layers) {
      const FlowTensor& weights = flow_.tensors[layer.weights];
      staged_.resize(std::max<size_t>(staged_.size(), (rows + layer.n) * row_bytes));
      transposer(weights.dtype, dtype)(layer, static_cast<const char*>(weights.constant),
                                       staged_.data() + rows * row_bytes);
      rows += layer.n;
    }
    return add_packed(dtype, {rows, layers[0].k}, std::span(staged_).first(rows * row_bytes));
  }

  int stack_biases(std::span<const Layer> layers) {
    const DType dtype = flow_.tensors[layers[0].bias].dtype;
    std::vector<char> bytes;
    for (const Layer& layer : layers) {
      const auto* bias = static_cast<const char*>(flow_.tensors[layer.bias].constant);
      bytes.insert(bytes.end(), bias, bias + layer.n * size_of(dtype));
    }
    return add_packed(dtype, {int64_t(bytes.size() / size_of(dtype))}, bytes);
  }

  std::vector<Node> multiply(const Layer& layer, int packed, int result) {
    const FlowTensor weights = flow_.tensors[packed];
    const int right = flow_.add_tensor(weights.dtype, {weights.shape[1], weights.shape[0]});
    const int64_t swap[] = {1, 0};
    return {make_node("transpose", {packed}, right, {integers_attribute("permutation", swap)}),
            make_node("matmul", {flow_.nodes[layer.node].operands[0], right}, result)};
  }

  void pack_alone(const Layer& layer) {
    if (layer.transposed && packed_dtype(layer) == flow_.tensors[layer.weights].dtype) return;
    const auto [found, is_new] = packed_.emplace(std::pair(layer.weights, layer.transposed), -1);
    if (is_new) found->second = stack_weights({&layer, 1});
    replacements_[layer.node] = multiply(layer, found->second, flow_.nodes[layer.node].results[0]);
  }

  void pack_together(const std::vector<Layer>& layers) {
    const int packed = stack_weights(layers);
    FlowTensor joint = flow_.result(flow_.nodes[layers[0].node]);
    joint.shape.back() = flow_.tensors[packed].shape[0];
    int whole = flow_.add_tensor(joint.dtype, joint.shape);
    std::vector<Node> nodes = multiply(layers[0], packed, whole);
    if (layers[0].bias >= 0) {
      const int bias = stack_biases(layers), biased = flow_.add_tensor(joint.dtype, joint.shape);
      nodes.push_back(make_node("add", {std::exchange(whole, biased), bias}, biased));
    }
    std::vector<int64_t> starts(joint.rank()), steps(joint.rank(), 1);
    for (const Layer& layer : layers) {
      const int last = layer.bias >= 0 ? layer.bias_node : layer.node;
      replacements_[layer.node].emplace();
      replacements_[last].emplace();
      nodes.push_back(
          make_node("slice", {whole}, flow_.nodes[last].results[0],
                    {integers_attribute("starts", starts), integers_attribute("steps", steps)}));
      starts.back() += layer.n;
    }
    replacements_[layers[0].node] = std::move(nodes);
  }

  Dataflow& flow_;
  const Abilities& abilities_;
  const Upload& upload_;
  std::vector<std::optional<std::vector<Node>>> replacements_;
  std::map<std::pair<int, bool>, int> packed_;
  std::vector<char> staged_;
};

}  // namespace

void pack_weights(Dataflow& flow, const Abilities& abilities, const Upload& upload) {
  Packing(flow, abilities, upload).run();
}

}  // namespace tenon::gpu
