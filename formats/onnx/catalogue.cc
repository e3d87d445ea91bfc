#include "formats/onnx/catalogue.h"

#include <algorithm>

#include "formats/onnx/operators/families.h"

namespace tenon::formats::onnx {
namespace {

constexpr int64_t kNewestOpset = 27;
constexpr int64_t kMostNodes = 4'000'000;

std::string qualified(std::string_view domain, std::string_view name) {
  return domain.empty() ? std::string(name) : fmt::format("{}.{}", domain, name);
}

void check_opsets(const Opsets& opsets) {
  for (const Opset& opset : opsets) {
    if (!opset.domain.empty() || opset.version <= kNewestOpset) continue;
    fail(
        "the model uses opset {}, and the newest that Tenon knows is {}\n  export it with that one",
        opset.version, kNewestOpset);
  }
}

// Visits all that the main graph can reach, each function once.
class Survey {
 public:
  explicit Survey(const Catalogue& catalogue) : catalogue_(catalogue) {}

  // How many nodes importing the graph will build.
  int64_t visit(const GraphProto& graph, int depth) {
    if (depth > kMaxDepth)
      fail("functions are recursive, or nest deeper than the limit of {}", kMaxDepth);
    int64_t count = 0;
    for (const NodeProto& node : graph.nodes) {
      count += visit(node, depth);
      if (count > kMostNodes) {
        fail(
            "with its functions and nested loops expanded, the model exceeds the limit of {} nodes",
            kMostNodes);
      }
    }
    return count;
  }

  void report_missing() const {
    if (missing_.empty()) return;
    std::string lines;
    bool is_custom = false;
    for (const auto& [name, uses] : missing_) {
      lines += fmt::format("\n  {}, at node \"{}\"", name, label_of(*uses[0]));
      if (uses.size() > 1) lines += fmt::format(" and {} more", uses.size() - 1);
      is_custom |= !uses[0]->domain.empty();
    }
    if (is_custom)
      lines +=
          "\n  a plugin in a folder of TENON_PLUGIN_PATH can add an operator of another domain";
    fail("the model uses {} unsupported operator{}:{}", missing_.size(),
         missing_.size() > 1 ? "s" : "", lines);
  }

 private:
  int64_t visit(const NodeProto& node, int depth) {
    int64_t count = 1;
    // A loop's body is built again when a carried type widens, so nesting multiplies the work.
    const int64_t builds = node.op_type == "If" ? 1 : 3;
    for (const AttributeProto& attribute : node.attributes) {
      for (const GraphProto& graph : attribute.graphs) count += builds * visit(graph, depth + 1);
    }
    const Catalogue::Entry entry = catalogue_.find(node);
    if (std::holds_alternative<std::monostate>(entry))
      missing_[qualified_name(node)].push_back(&node);
    if (const auto* function = std::get_if<const FunctionProto*>(&entry)) {
      if (!counts_.contains(*function)) {
        check_opsets((*function)->opsets);
        counts_.emplace(*function, visit((*function)->body, depth + 1));
      }
      count += counts_[*function];
    }
    return count;
  }

  const Catalogue& catalogue_;
  std::map<std::string, std::vector<const NodeProto*>> missing_;
  std::map<const FunctionProto*, int64_t> counts_;
};

}  // namespace

std::string qualified_name(const NodeProto& node) { return qualified(node.domain, node.op_type); }

std::string_view label_of(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

Catalogue::Catalogue(const ModelProto& model, const Environment& environment)
    : environment_(environment) {
  for (const FunctionProto& function : model.functions) {
    functions_[{qualified(function.domain, function.name), function.overload}] = &function;
  }
}

Catalogue::Entry Catalogue::find(const NodeProto& node) const {
  const std::string name = qualified_name(node);
  if (const Operator* own = find_operator(name)) return own;
  if (const auto found = functions_.find({name, node.overload}); found != functions_.end())
    return found->second;
  if (const Operation* custom = environment_.find_custom(name)) return custom;
  return {};
}

int64_t Catalogue::check(const ModelProto& model) const {
  check_opsets(model.opsets);
  Survey survey(*this);
  const int64_t count = survey.visit(model.graph, 0);
  survey.report_missing();
  return count;
}

}  // namespace tenon::formats::onnx
