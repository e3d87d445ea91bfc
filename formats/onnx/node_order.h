#pragma once

#include <functional>
#include <map>
#include <set>

#include "formats/onnx/proto.h"

namespace tenon::formats::onnx {

// Moves each node after those whose outputs it, or a subgraph of it, uses. The standard asks that
// of a file, but tools that edit graphs often append their nodes. Sorted nodes keep their order.
void sort_by_use(std::vector<NodeProto>& nodes);

bool uses_first_input(const GraphProto& graph);

// The names that a branch of an If uses, and that neither its other branch nor any other node does.
// Each comes with that branch's name.
std::map<std::string_view, std::string_view> used_by_one_branch(const GraphProto& graph);

// The names whose only users are Expand nodes, which stretch them.
std::set<std::string_view> only_expanded(const GraphProto& graph);

// Drops the other outputs, and the nodes that only they need. An input that is then unused becomes
// optional.
void prune(GraphProto& graph, const std::function<bool(std::string_view)>& is_kept);

}  // namespace tenon::formats::onnx
