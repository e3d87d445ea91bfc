// The specification as a backend: every primitive, for every dtype and any strides.
#include "backends/reference/elements.h"
#include "backends/reference/kernels.h"

namespace tenon::reference {
namespace {

const char* decline(const plugins::Graph& graph, const plugins::Node& node) {
  for (const std::vector<int>* values : {&node.operands, &node.results}) {
    for (const int value : *values) {
      if (!is_supported(graph.values[value].dtype)) return "a dtype that Tenon does not have";
    }
  }
  return nullptr;
}

plugins::KernelTable table() {
  plugins::KernelTable table{.name = "reference", .version = "1.0.0", .score = 1};
  for (const Kernel& kernel : all_kernels()) {
    table.kernels.push_back({kernel.op, kernel.run, {}, decline, plugins::kAllOperands});
  }
  return table;
}

}  // namespace
}  // namespace tenon::reference

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of(host, tenon::reference::table());
}
