// A backend that outscores the others and claims `neg` and `softmax`. It cannot be opened if $FAULT
// is "is_busy", and it fails to compile `softmax`.
#include <algorithm>
#include <cstdlib>
#include <functional>

#include "tenon/plugins/backend.h"

namespace {

using namespace tenon;

class Backend {
 public:
  static plugins::Description describe() { return {"unwilling", "1.0.0"}; }
  static std::vector<plugins::Device> devices() { return {{.name = "device", .score = 500}}; }

  Backend(int, const plugins::Options&) {
    const char* const fault = std::getenv("FAULT");
    if (fault && fault == std::string_view("is_busy"))
      throw ffi::Error("RuntimeError", "the device is busy");
  }

  void claim(const plugins::Graph& graph, std::span<plugins::Claim> claims) const {
    for (int i = 0; i < std::ssize(claims); ++i) {
      const plugins::Node& node = graph.nodes[i];
      if (node.available && (node.op == "neg" || node.op == "softmax")) claims[i] = {.group = i};
    }
  }

  plugins::Region compile(const plugins::Graph& graph) const {
    if (graph.nodes[0].op == "softmax") throw ffi::Error("RuntimeError", "out of registers");
    return {[](const plugins::Call& call) {
      std::ranges::transform(call.input(0).values<float>(), call.output(0).values<float>().begin(),
                             std::negate());
    }};
  }
};

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) { return plugins::plugin_of<Backend>(host); }
