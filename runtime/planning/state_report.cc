#include "runtime/planning/state_report.h"

#include <algorithm>

#include "compiler/ops/pages.h"
#include "compiler/ops/table.h"
#include "compiler/passes/in_place.h"
#include "runtime/planning/plan.h"

namespace tenon::runtime {
namespace {

using namespace compiler;

constexpr std::pair<const Operation*, std::string_view> kWritesInPlace[] = {
    {&kRefAppend, "appended to"},
    {&kRefKeep, "cut"},
    {&kRefSelect, "reordered"},
    {&kRefWindow, "partly overwritten"},
    {&kRefSetPages, "partly overwritten"},
};

void add_once(std::vector<std::string>& texts, std::string text) {
  if (!std::ranges::count(texts, text)) texts.push_back(std::move(text));
}

class StateReporter {
 public:
  explicit StateReporter(const ExecutionPlan& plan) : program_(plan.lowered.program) {
    for_each_node(program_.main, [&](const Node& node) {
      for (const ValueId id : node.results) makers_[id] = &node;
      for (const ValueId id : node.operands) readers_[id].push_back(&node);
    });
    for (size_t i = 0; i < plan.regions.size(); ++i) {
      for (const RegionReport::Entry& entry : plan.regions[i].nodes) regions_[entry.node] = i;
    }
    visit(plan.main.body, /*is_in_branch=*/false);
  }

  std::unordered_map<ValueId, StateReport> reports;  // By ref.

 private:
  void visit(const Body& body, bool is_in_branch) {
    for (const Phase& phase : body.phases) {
      for (const Step& step : phase.steps) {
        for (const Body& inner : step.bodies)
          visit(inner, is_in_branch || step.kind == StepKind::kCond);
        if (step.kind != StepKind::kRegion && step.node && step.node->op->effects)
          note(step, is_in_branch);
      }
    }
  }

  void note(const Step& step, bool is_in_branch) {
    const Node& node = *step.node;
    if (node.operands.empty()) return;
    StateReport& report = reports[node.operands[0]];
    for (const auto& [op, words] : kWritesInPlace) {
      if (node.op == op) add_once(report.in_place, std::string(words));
    }
    if (node.is(kRefAssign)) {
      const auto maker = makers_.find(node.operands[1]);
      const std::string source = maker == makers_.end()
                                     ? "an input or a constant"
                                     : "the result of " + describe(*maker->second);
      add_once(report.copies, fmt::format("{} replaced by {}",
                                          is_in_branch ? "in one branch it is" : "it is", source));
    }
    if (node.is(kRefGet) && !step.shares)
      add_once(report.copies, "its old value is still needed after it is written, or is an output");
    if (node.is(kRefPages)) note_readers_of_pages(node, report);
  }

  void note_readers_of_pages(const Node& pages, StateReport& report) {
    const Node& gather = *readers_[pages.results[0]].front();
    const Shape& whole = pages.attributes.dims("shape");
    if (element_count(program_.tensor(gather.results[0]).shape()) != element_count(whole)) return;
    for (const Node* reader : readers_[gather.results[0]]) {
      const bool reads_in_place = is_attention(*reader) &&
                                  reader->operands[0] != gather.results[0] &&
                                  regions_.at(reader) == regions_.at(&gather);
      if (reads_in_place) continue;
      while (reader->is(kReshape) && !readers_[reader->results[0]].empty())
        reader = readers_[reader->results[0]].front();
      add_once(report.copies, "all of it is read by " + describe(*reader));
    }
  }

  const Program& program_;
  std::unordered_map<ValueId, const Node*> makers_;
  std::unordered_map<ValueId, std::vector<const Node*>> readers_;
  std::unordered_map<const Node*, size_t> regions_;
};

}  // namespace

std::vector<StateReport> report_state(const ExecutionPlan& plan) {
  const Program& program = plan.lowered.program;
  StateReporter reporter(plan);
  std::vector<StateReport> reports;
  for (const ValueId id : program.main.parameters) {
    if (!program.type(id).is<abstract::Ref>()) continue;
    reporter.reports[id].is_paged = plan.lowered.paging[reports.size()].pool != nullptr;
    reports.push_back(reporter.reports[id]);
  }
  return reports;
}

}  // namespace tenon::runtime
