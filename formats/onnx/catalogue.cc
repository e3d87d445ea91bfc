#include "formats/onnx/catalogue.h"

#include <algorithm>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/schemas.h"

namespace tenon::formats::onnx {
namespace {

constexpr size_t kMostWarnings = 20;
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

// The first of some nodes by name, and how many others there are.
std::string describe_uses(const std::vector<const NodeProto*>& uses) {
  const std::string first = fmt::format("at node \"{}\"", label_of(*uses[0]));
  return uses.size() == 1 ? first : fmt::format("{} and {} more", first, uses.size() - 1);
}

bool declares(const FunctionProto& function, std::string_view attribute) {
  return std::ranges::count(function.attributes, attribute) > 0 ||
         std::ranges::count(function.defaults, attribute, &AttributeProto::name) > 0;
}

// Visits all that the main graph can reach, each function once.
class Survey {
 public:
  Survey(const Catalogue& catalogue, Opsets opsets)
      : catalogue_(catalogue), opsets_(std::move(opsets)) {}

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
      lines += fmt::format("\n  {}, {}", name, describe_uses(uses));
      is_custom |= !uses[0]->domain.empty();
    }
    if (is_custom)
      lines +=
          "\n  a plugin in a folder of TENON_PLUGIN_PATH can add an operator of another domain";
    fail("the model uses {} unsupported operator{}:{}", missing_.size(),
         missing_.size() > 1 ? "s" : "", lines);
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> all;
    for (const auto& [what, uses] : unknown_attributes_) {
      if (all.size() == kMostWarnings) {
        all.push_back(fmt::format("and {} more attributes are unknown",
                                  unknown_attributes_.size() - kMostWarnings));
        break;
      }
      all.push_back(fmt::format(
          "{}, {}\n  it may have no effect, so check the results against the model's source", what,
          describe_uses(uses)));
    }
    return all;
  }

 private:
  void note_unknown_attributes(const NodeProto& node, const Catalogue::Entry& entry) {
    const auto* own = std::get_if<const Operator*>(&entry);
    const auto* function = std::get_if<const FunctionProto*>(&entry);
    const auto opset = std::ranges::find(opsets_, node.domain, &Opset::domain);
    const int64_t version = opset == opsets_.end() ? 1 : opset->version;
    for (const AttributeProto& attribute : node.attributes) {
      std::string owner;
      if (own && !schema_of((*own)->name).has_attribute(attribute.name, version)) {
        owner = fmt::format("{} of opset {}", (*own)->name, version);
      } else if (function && !declares(**function, attribute.name)) {
        owner = "the function " + qualified_name(node);
      } else {
        continue;
      }
      const std::string what = fmt::format("{} has no attribute \"{}\"", owner, attribute.name);
      unknown_attributes_[what].push_back(&node);
    }
  }

  int64_t visit(const FunctionProto& function, int depth) {
    if (const auto known = counts_.find(&function); known != counts_.end()) return known->second;
    check_opsets(function.opsets);
    opsets_.insert(opsets_.begin(), function.opsets.begin(), function.opsets.end());
    const int64_t count = visit(function.body, depth);
    opsets_.erase(opsets_.begin(), opsets_.begin() + std::ssize(function.opsets));
    counts_.emplace(&function, count);
    return count;
  }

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
    note_unknown_attributes(node, entry);
    if (const auto* function = std::get_if<const FunctionProto*>(&entry))
      count += visit(**function, depth + 1);
    return count;
  }

  const Catalogue& catalogue_;
  Opsets opsets_;  // Those of the innermost function come first.
  std::map<std::string, std::vector<const NodeProto*>> missing_, unknown_attributes_;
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

Catalogue::Report Catalogue::check(const ModelProto& model) const {
  check_opsets(model.opsets);
  Survey survey(*this, model.opsets);
  const int64_t count = survey.visit(model.graph, 0);
  survey.report_missing();
  return {.node_count = count, .warnings = survey.warnings()};
}

}  // namespace tenon::formats::onnx
