#include "cli/graph_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "cli/display.h"
#include "cli/repeats.h"
#include "compiler/ir/operation.h"

namespace tenon::cli {
namespace {

using compiler::Block;
using compiler::Node;
using compiler::ValueId;
using BoxIds = std::vector<int>;

// For use inside Graphviz's quotes, where a backslash and an ampersand both begin an escape.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') safe += '\\';
    safe += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return safe;
}

struct Box {
  std::string title;
  std::vector<std::string> names;  // The first few.
  std::vector<std::string> types;
  std::string backend;
  bool is_port = false;
  double seconds = -1;    // Of itself and of those folded onto it. Negative if it was not timed.
  std::set<int> sources;  // The other boxes whose values it reads.
  std::vector<BoxIds> regions;
  int folded_onto = -1;
  int order = 0;  // Among the boxes that are drawn.
};

class Drawing {
 public:
  Drawing(const runtime::Model& model, const runtime::RunProfile& profile)
      : program_(model.lowered()) {
    for (const runtime::RegionReport& region : model.regions()) {
      colours_.emplace(region.backend, colours_.size() % 8 + 1);
      for (const auto& entry : region.nodes) backends_[entry.node] = region.backend;
    }
    for (const runtime::StepProfile& step : profile.steps) add_step(step);
  }

  std::string source() {
    BoxIds inputs, outputs;
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const ValueId id = program_.main.parameters[i];
      inputs.push_back(add_port("input", program_.inputs[i].name, id));
      makers_[id] = inputs.back();
    }
    const BoxIds main = add_block(program_.main);
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      outputs.push_back(add_port("output", program_.outputs[i].name, program_.main.results[i]));
      add_edge(program_.main.results[i], outputs.back());
    }
    std::string text =
        "digraph {\nranksep=0.25\nnode [shape=box, fontname=sans, colorscheme=pastel28]\n";
    text += write(inputs);
    text += write(main);
    text += write(outputs);
    for (const compiler::Function& function : program_.functions)
      text += cluster(function.name, write(add_region(function.body, -1)));
    return text + write_edges() + "}\n";
  }

 private:
  // ---- Making the boxes ----

  int add_box(Box box) {
    boxes_.push_back(std::move(box));
    return static_cast<int>(boxes_.size() - 1);
  }

  int add_port(std::string_view role, const std::string& name, ValueId id) {
    const std::string type = program_.type(id).str();
    return add_box({.title = fmt::format("{} {}", role, type), .names = {name}, .is_port = true});
  }

  // A node goes to the first step that covers it. A region that hides its steps is drawn node by
  // node.
  void add_step(const runtime::StepProfile& step) {
    if (step.nodes.empty() || (step.is_whole_region && step.nodes.size() > 1)) return;
    const auto has_box = [&](const Node* node) { return step_boxes_.contains(node); };
    if (std::ranges::all_of(step.nodes, has_box)) {
      boxes_[step_boxes_[step.nodes.back()]].seconds += step.seconds;
      return;
    }
    const int box = add_box({.types = step.outputs, .seconds = step.seconds});
    for (const Node* node : step.nodes) {
      if (step_boxes_.emplace(node, box).second) ++nodes_left_[box];
    }
  }

  // Constants have no box.
  void add_edge(ValueId from, int to) {
    if (to < 0 || !makers_.contains(from) || makers_[from] == to) return;
    boxes_[to].sources.insert(makers_[from]);
  }

  BoxIds add_region(const Block& block, int owner) {
    BoxIds ids;
    for (const ValueId id : block.parameters) {
      ids.push_back(add_port("in", "", id));
      makers_[id] = ids.back();
    }
    for (const int id : add_block(block)) ids.push_back(id);
    for (const ValueId id : block.results) add_edge(id, owner);
    return ids;
  }

  void describe_node(const Node& node, Box& box) const {
    constexpr size_t kLongestTitle = 48;
    constexpr size_t kMostNames = 3;
    if (box.title.size() < kLongestTitle) {
      box.title.append(box.title.empty() ? "" : ", ").append(node.op->name());
    } else if (!box.title.ends_with("...")) {
      box.title += ", ...";
    }
    const bool is_new = !node.label.empty() && !std::ranges::count(box.names, node.label);
    if (is_new && box.names.size() < kMostNames) box.names.push_back(node.label);
    if (backends_.contains(&node)) box.backend = backends_.at(&node);
    if (box.seconds >= 0) return;
    for (const ValueId id : node.results) box.types.push_back(program_.type(id).str());
  }

  // In the order in which their last nodes come.
  BoxIds add_block(const Block& block) {
    BoxIds ids;
    for (const Node& node : block.nodes) {
      if (node.op->name() == "require" || node.op->name() == "name_size") continue;
      const bool is_in_step = step_boxes_.contains(&node);
      const int box = is_in_step ? step_boxes_[&node] : add_box({});
      describe_node(node, boxes_[box]);
      for (const ValueId id : node.operands) add_edge(id, box);
      for (const Block& region : node.regions) {
        BoxIds inner = add_region(region, box);
        boxes_[box].regions.push_back(std::move(inner));
      }
      for (const ValueId id : node.results) makers_[id] = box;
      if (!is_in_step || --nodes_left_[box] == 0) ids.push_back(box);
    }
    return ids;
  }

  // ---- Folding and writing them ----

  // Boxes are of one kind if they do the same and are wired alike, whatever their shapes.
  std::vector<int> kinds_of(std::span<const int> ids) {
    std::vector<int> kinds;
    int previous = -1;
    for (const int id : ids) {
      const Box& box = boxes_[id];
      const bool follows = box.sources.contains(std::exchange(previous, id));
      // A branch or a loop is like no other box.
      const std::string key =
          fmt::format("{} {} {} {} {}", box.title, box.backend, box.sources.size(), follows,
                      box.regions.empty() ? -1 : id);
      kinds.push_back(kinds_.emplace(key, kinds_.size()).first->second);
    }
    return kinds;
  }

  std::string write(std::span<const int> ids) {
    const std::vector<int> kinds = kinds_of(ids);
    std::string text;
    for (size_t at = 0; at < ids.size();) {
      const Repeat repeat = leading_repeat(std::span(kinds).subspan(at));
      const size_t length = repeat.period * repeat.count;
      text +=
          repeat.count == 1 ? write_box(ids[at]) : write_folded(ids.subspan(at, length), repeat);
      at += length;
    }
    return text;
  }

  std::string write_folded(std::span<const int> ids, Repeat repeat) {
    double seconds = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      Box& box = boxes_[ids[i]];
      seconds += std::max(box.seconds, 0.0);
      if (i < repeat.period) continue;
      box.folded_onto = ids[i % repeat.period];
      Box& first = boxes_[box.folded_onto];
      if (box.seconds >= 0) first.seconds = std::max(first.seconds, 0.0) + box.seconds;
    }
    std::string label = fmt::format("{} times", repeat.count);
    if (seconds > 0) label += fmt::format(", {:.3g} ms in all", 1000 * seconds);
    return cluster(label, write(ids.first(repeat.period)));
  }

  std::string write_box(int id) {
    Box& box = boxes_[id];
    box.order = drawn_count_++;
    std::string label = escaped(box.title), style = box.is_port ? "shape=oval" : "";
    if (!box.backend.empty()) {
      label += " on " + escaped(box.backend);
      style = fmt::format("style=filled fillcolor={}", colours_[box.backend]);
    }
    for (const std::string& name : box.names) label += "\\n" + escaped(name);
    for (const std::string& type : box.types) label += "\\n" + escaped(type);
    if (box.seconds >= 0) label += fmt::format("\\n{:.3g} ms", 1000 * box.seconds);
    std::string text = fmt::format("{} [label=\"{}\" {}]\n", id, label, style);
    for (const BoxIds& region : box.regions) text += cluster("", write(region));
    return text;
  }

  std::string cluster(std::string_view label, const std::string& contents) {
    return fmt::format("subgraph cluster_{} {{\nlabel=\"{}\" labeljust=l fontname=sans\n{}}}\n",
                       cluster_count_++, escaped(label), contents);
  }

  int drawn_for(int id) const {
    while (boxes_[id].folded_onto >= 0) id = boxes_[id].folded_onto;
    return id;
  }

  // An edge from one repeat to the next is left out, where it would lead back up to the first.
  std::string write_edges() const {
    std::set<std::pair<int, int>> drawn;
    for (int to = 0; to < std::ssize(boxes_); ++to) {
      for (const int from : boxes_[to].sources) {
        const int source = drawn_for(from), target = drawn_for(to);
        const bool leads_back = target != to && boxes_[target].order <= boxes_[source].order;
        if (source != target && !leads_back) drawn.emplace(source, target);
      }
    }
    std::string text;
    for (const auto& [from, to] : drawn) text += fmt::format("{} -> {}\n", from, to);
    return text;
  }

  const compiler::Program& program_;
  std::unordered_map<const Node*, std::string> backends_;
  std::map<std::string, int> colours_;
  std::vector<Box> boxes_;
  std::unordered_map<const Node*, int> step_boxes_;
  std::unordered_map<int, int> nodes_left_;  // Of a step's box, that have not been reached yet.
  std::unordered_map<ValueId, int> makers_;
  std::map<std::string, int> kinds_;
  int cluster_count_ = 0;
  int drawn_count_ = 0;
};

}  // namespace

std::string graph_source(const runtime::Model& model, const runtime::RunProfile& profile) {
  return Drawing(model, profile).source();
}

}  // namespace tenon::cli
