#include "formats/onnx/node_order.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace tenon::formats::onnx {
namespace {

Names names_used_by(const NodeProto& node);

void add_outer_names(const GraphProto& graph, Names& names) {
  std::unordered_set<std::string_view> own;
  const auto use = [&](std::string_view name) {
    if (!own.contains(name)) names.push_back(name);
  };
  for (const ValueInfoProto& input : graph.inputs) own.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) own.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_used_by(node)) use(name);
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueInfoProto& output : graph.outputs) use(output.name);
}

Names names_used_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) add_outer_names(graph, names);
  }
  return names;
}

}  // namespace

bool uses_first_input(const GraphProto& graph) {
  if (graph.inputs.empty()) return false;
  const std::string_view name = graph.inputs[0].name;
  const auto uses = [&](const NodeProto& node) {
    return std::ranges::count(names_used_by(node), name) > 0;
  };
  return std::ranges::any_of(graph.nodes, uses) ||
         std::ranges::count(graph.outputs, name, &ValueInfoProto::name);
}

std::map<std::string_view, std::string_view> used_by_one_branch(const GraphProto& graph) {
  std::unordered_map<std::string_view, int> branches;
  std::map<std::string_view, std::string_view> users;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : node.op_type == "If" ? node.inputs : names_used_by(node)) {
      branches[name] += 2;
    }
    for (const AttributeProto& attribute : node.attributes) {
      Names used;
      for (const GraphProto& branch : attribute.graphs) add_outer_names(branch, used);
      for (const std::string_view name : std::set(used.begin(), used.end())) {
        ++branches[name];
        users[name] = attribute.name;
      }
    }
  }
  std::erase_if(users, [&](const auto& user) { return branches[user.first] != 1; });
  return users;
}

std::set<std::string_view> only_expanded(const GraphProto& graph) {
  std::set<std::string_view> expanded;
  for (const NodeProto& node : graph.nodes) {
    if (node.op_type == "Expand" && !node.inputs.empty()) expanded.insert(node.inputs[0]);
  }
  for (const NodeProto& node : graph.nodes) {
    if (expanded.empty()) break;
    const Names used = names_used_by(node);
    for (size_t i = node.op_type == "Expand"; i < used.size(); ++i) expanded.erase(used[i]);
  }
  return expanded;
}

void prune(GraphProto& graph, const std::function<bool(std::string_view)>& is_kept) {
  std::erase_if(graph.outputs, [&](const ValueInfoProto& output) { return !is_kept(output.name); });
  std::unordered_set<std::string_view> needed;
  for (const ValueInfoProto& output : graph.outputs) needed.insert(output.name);
  const auto is_needed = [&](std::string_view name) {
    return !name.empty() && needed.contains(name);
  };
  std::vector<NodeProto> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const std::string_view name : names_used_by(*node)) needed.insert(name);
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);

  for (const TensorProto& initializer : graph.initializers) needed.insert(initializer.name);
  for (ValueInfoProto& input : graph.inputs) {
    if (is_needed(input.name) || input.type.kind == TypeProto::Kind::kOptional) continue;
    input.type = {.kind = TypeProto::Kind::kOptional, .item = {input.type}};
  }
}

// A cycle is left for the walk to report, as the use of a value that is not yet defined.
void sort_by_use(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) producers.emplace(name, i);
  }
  producers.erase("");

  struct Visit {
    size_t node;
    Names pending;
  };
  std::vector<Visit> stack;
  std::vector<bool> seen(nodes.size());
  const auto enter = [&](size_t node) {
    if (!seen[node]) stack.push_back({node, names_used_by(nodes[node])});
    seen[node] = true;
  };
  std::vector<NodeProto> sorted;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (enter(root); !stack.empty();) {
      Names& pending = stack.back().pending;
      if (pending.empty()) {
        sorted.push_back(std::move(nodes[stack.back().node]));
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(pending.back());
      pending.pop_back();
      if (producer != producers.end()) enter(producer->second);
    }
  }
  nodes = std::move(sorted);
}

}  // namespace tenon::formats::onnx
