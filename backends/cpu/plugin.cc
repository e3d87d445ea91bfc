// The backend's face to the host: its devices, and which nodes it claims.
#include "backends/cpu/machine.h"
#include "backends/cpu/plan/elementwise.h"

namespace tenon::cpu {
namespace {

Precision precision_of(const plugins::Options& options) {
  const std::string name = options.get("precision", "f32");
  // A precision is a permission, so those that only GPUs have give float32.
  if (name == "f32" || name == "tf32" || name == "f16") return Precision::kFloat32;
  if (name == "bf16") return Precision::kBfloat16;
  if (name == "int8") return Precision::kInt8;
  throw ffi::Error("ValueError", "precision must be f32, bf16 or int8, not \"" + name + "\"");
}

class Backend {
 public:
  static plugins::Description describe() { return {"cpu", "1.1.0"}; }

  // One for each instruction set. Only the best is used without being named.
  static std::vector<plugins::Device> devices() {
    std::vector<plugins::Device> devices;
    for (const InstructionSet& set : instruction_sets()) {
      devices.push_back({.name = set.name, .score = devices.empty() ? 100 : 0});
    }
    return devices;
  }

  Backend(int device, const plugins::Options& options)
      : engine_(new Engine{
            .kernels = instruction_sets().at(device).kernels,
            .team = options.threads(),
            .precision = precision_of(options),
            .cache = options.cache(),
            .features = instruction_sets().at(device).features,
            .loops = options.get("generate_loops", "1") == "0"
                         ? nullptr
                         : LoopGenerator::for_lanes(instruction_sets().at(device).kernels.lanes)}) {
  }

  // A region may reorder its reads, so each store gets a region of its own.
  void claim(const Graph& graph, std::span<plugins::Claim> claims) const {
    int lone_nodes = 0;
    for (size_t i = 0; i < claims.size(); ++i) {
      const Node& node = graph.nodes[i];
      if (!node.available) continue;
      const Operation* const operation = find_operation(node.op);
      if (const char* const reason = objection(graph, node, operation)) {
        claims[i].reason = reason;
      } else {
        const bool is_alone = node.op == "store" || (operation && operation->compile_alone);
        if (is_alone) ++lone_nodes;
        claims[i] = {.group = is_alone ? lone_nodes : 0,
                     .strided_operands = operation ? operation->strided_operands : 0};
      }
    }
  }

  plugins::Region compile(const Graph& graph) const {
    const Operation* const first = find_operation(graph.nodes.at(0).op);
    if (first && first->compile_alone) return first->compile_alone(graph);
    return Lowering(engine_, graph).run().finish();
  }

 private:
  const char* objection(const Graph& graph, const Node& node, const Operation* operation) const {
    for (const std::vector<int>* values : {&node.operands, &node.results}) {
      for (const int value : *values) {
        if (graph.values[value].rank() > kMaxRank) return "more than 8 axes";
        if (ffi::size_of(graph.values[value].dtype) > 8) return "elements of more than 8 bytes";
      }
    }
    if (operation) return operation->decline ? operation->decline(graph, node) : nullptr;
    return has_map(engine_->kernels, graph, node) ? nullptr
                                                  : "no kernel for this operation and dtype";
  }

  std::shared_ptr<const Engine> engine_;
};

}  // namespace
}  // namespace tenon::cpu

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of<tenon::cpu::Backend>(host);
}
