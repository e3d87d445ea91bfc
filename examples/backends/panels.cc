// A backend that uses all that the host lends. It packs the constant weights of each product into
// panels, keeps those in the cache on disk, and shares them out among the model's threads.
//
//   g++ -std=c++20 -O3 -march=native -shared -fPIC -I PREFIX/include panels.cc -o libpanels.so
#include <algorithm>
#include <cstring>

#include "tenon/plugins/backend.h"

namespace {

using namespace tenon;
using namespace tenon::plugins;

constexpr int64_t kWidth = 32, kRows = 4;

// [panels, depth, kWidth], with zeros past the last column.
std::vector<float> pack(const Value& weights) {
  const int64_t depth = weights.shape[0].value, columns = weights.shape[1].value;
  std::vector<float> panels((columns + kWidth - 1) / kWidth * depth * kWidth);
  for (int64_t first = 0; first < columns; first += kWidth) {
    for (int64_t k = 0; k < depth; ++k) {
      std::memcpy(
          &panels[first * depth + k * kWidth],
          static_cast<const char*>(weights.constant) + (k * columns + first) * sizeof(float),
          std::min(kWidth, columns - first) * sizeof(float));
    }
  }
  return panels;
}

void multiply(const Call& call, int input, const float* panels) {
  const int64_t depth = call.input(input).shape().back(), columns = call.output(0).shape().back();
  const int64_t rows = call.output(0).size() / columns;
  const float* const x = call.input(input).values<float>().data();
  float* const result = call.output(0).values<float>().data();
  call.threads().for_each((columns + kWidth - 1) / kWidth, rows * depth, [&](int64_t panel) {
    const int64_t first = panel * kWidth;
    for (int64_t row = 0; row < rows; row += kRows) {
      float sums[kRows][kWidth] = {};
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < kRows; ++i) {
          const float factor = x[std::min(row + i, rows - 1) * depth + k];
          for (int64_t j = 0; j < kWidth; ++j)
            sums[i][j] += factor * panels[first * depth + k * kWidth + j];
        }
      }
      for (int64_t i = 0; i < std::min(kRows, rows - row); ++i)
        std::copy_n(sums[i], std::min(kWidth, columns - first),
                    result + (row + i) * columns + first);
    }
  });
}

class Panels {
 public:
  static Description describe() { return {"panels", "1.0.0"}; }
  static std::vector<Device> devices() { return {{.name = "host"}}; }

  Panels(int, const Options& options) : cache_(options.cache()) {}

  void claim(const Graph& graph, std::span<Claim> claims) const {
    for (const Node& node : graph.nodes) {
      if (!node.available || node.op != "matmul" || graph.result(node).dtype != ffi::float32)
        continue;
      Claim& claim = claims[graph.index_of(node)];
      const Value& weights = graph.operand(node, 1);
      if (!weights.constant || weights.rank() != 2 ||
          std::ranges::count(weights.shape, Dim(0)) > 0) {
        claim.reason = "takes only a constant matrix of weights";
      } else if (graph.likely(graph.result(node).shape.end()[-2]) == 1) {
        claim.reason = "would waste its tile on one row";
      } else {
        claim.group = graph.index_of(node);
      }
    }
  }

  Region compile(const Graph& graph) const {
    const Value& weights = graph.operand(graph.nodes[0], 1);
    const CacheKey key{.text = "panels of 32", .graph = &graph};
    auto own = std::make_shared<std::vector<float>>();
    std::span<const std::byte> mapped = cache_.find(key);
    if (mapped.empty()) {
      *own = pack(weights);
      mapped = cache_.store(key, std::as_bytes(std::span(*own)));
      if (!mapped.empty()) *own = {};
    }
    const float* panels =
        mapped.empty() ? own->data() : reinterpret_cast<const float*>(mapped.data());
    const int input = graph.operand(graph.nodes[0], 0).input;
    Region region{[own, panels, input](const Call& call) { multiply(call, input, panels); }};
    if (input != weights.input) region.absorbed = {weights.input};
    return region;
  }

 private:
  Cache cache_;
};

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) { return plugin_of<Panels>(host); }
