#include "runtime/execution/profiler.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

// Views cost nothing, and the time of control flow is that of the steps inside it.
bool is_timed(const Step& step) {
  const bool is_control = !step.bodies.empty() || step.kind == StepKind::kCall;
  return !is_control && !step.shares && step.kind != StepKind::kNameSize;
}

std::string concrete_type(const compiler::Type& type, const Frame& frame) {
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (!tensor) return type.str();
  compiler::Shape shape = tensor->shape();
  for (compiler::Dim& size : shape) {
    std::map<std::string, compiler::Dim> values;
    for (const std::string& name : size.symbols())
      values[name] = frame.symbols[frame.routine.symbols.at(name)];
    size = size.substitute(values);
  }
  return std::string(name(tensor->dtype())) + str(shape);
}

std::vector<int> count_uses(const compiler::Program& program) {
  std::vector<int> counts(program.values.size());
  const auto count_in = [&](const compiler::Block& block) {
    for (const compiler::Node& node : block.nodes)
      for_each_use(node, [&](compiler::ValueId id) { ++counts[id]; });
    for (const compiler::ValueId id : block.results) ++counts[id];
  };
  count_in(program.main);
  for (const compiler::Function& function : program.functions) count_in(function.body);
  return counts;
}

}  // namespace

Profiler::Profiler(Executor& executor)
    : executor_(executor), use_counts_(count_uses(executor.plan.lowered.program)) {
  executor_.profiler = this;
  for (Launch& launch : executor_.launches) {
    launch.set_step_listener([this](std::string_view kind, std::span<const int32_t> positions,
                                    double seconds) { report(kind, positions, seconds); });
  }
}

Profiler::~Profiler() {
  executor_.profiler = nullptr;
  for (Launch& launch : executor_.launches) launch.set_step_listener(nullptr);
}

double Profiler::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - begun_).count();
}

void Profiler::run(Frame& frame, const Step& step, const int64_t* sizes) {
  if (!is_timed(step)) return frame.run(step, sizes);
  const size_t known = profile_.steps.size();
  step_ = &step;
  has_reported_ = false;
  const double start = now();
  next_start_ = std::max(next_start_, start);
  frame.run(step, sizes);
  executor_.queues->wait();
  const double seconds = now() - start;

  if (step.kind == StepKind::kTransfer) {
    StepProfile& transfer = add_call("transfer", {}, seconds);
    if (transfer.calls == 1) transfer.inputs = transfer.outputs = {frame.result(step).str()};
    return;
  }
  if (step.kind != StepKind::kRegion) {
    add_call(std::string(step.node->op->name()), {step.node}, seconds);
  } else if (!has_reported_) {
    Nodes nodes;
    for (const RegionReport::Entry& entry : executor_.plan.regions[step.region].nodes)
      nodes.push_back(entry.node);
    const std::string kind(nodes.size() == 1 ? nodes[0]->op->name() : "region");
    add_call(kind, nodes, seconds).is_whole_region = true;
  }
  // Only now are the sizes that depend on data known.
  for (StepProfile& added : std::span(profile_.steps).subspan(known)) describe_values(added, frame);
}

void Profiler::report(std::string_view kind, std::span<const int32_t> positions, double seconds) {
  const std::vector<RegionReport::Entry>& offered = executor_.plan.regions[step_->region].nodes;
  Nodes nodes;
  for (const int32_t position : positions) {
    if (position < 0 || position >= std::ssize(offered)) {
      compiler::fail("the backend \"{}\" reports node {} of a region that has {}",
                     executor_.backends[step_->backend]->name(), position, offered.size());
    }
    nodes.push_back(offered[position].node);
  }
  has_reported_ = true;
  add_call(std::string(kind), nodes, seconds > 0 ? seconds : 0);
}

// A device may report all of its steps at the end, so they are laid one after another.
StepProfile& Profiler::add_call(const std::string& kind, const Nodes& nodes, double seconds) {
  const auto [entry, is_new] = positions_.try_emplace({step_, kind, nodes}, profile_.steps.size());
  if (is_new) {
    const bool is_region = step_->kind == StepKind::kRegion;
    profile_.steps.push_back(
        {.kind = kind,
         .backend = is_region ? executor_.backends[step_->backend]->name() : "host",
         .nodes = nodes});
  }
  if (profile_.calls.size() < RunProfile::kMostCalls)
    profile_.calls.push_back({.step = entry->second, .start = next_start_, .seconds = seconds});
  next_start_ += seconds;
  StepProfile& step = profile_.steps[entry->second];
  ++step.calls;
  step.seconds += seconds;
  return step;
}

void Profiler::describe_values(StepProfile& step, const Frame& frame) const {
  const compiler::Program& program = executor_.plan.lowered.program;
  std::unordered_set<compiler::ValueId> made;
  std::unordered_map<compiler::ValueId, int> reads;
  for (const compiler::Node* node : step.nodes)
    made.insert(node->results.begin(), node->results.end());
  for (const compiler::Node* node : step.nodes) {
    for (const compiler::ValueId id : node->operands) {
      const bool is_first_read = ++reads[id] == 1;
      if (is_first_read && !made.contains(id))
        step.inputs.push_back(concrete_type(program.type(id), frame));
    }
  }
  for (const compiler::Node* node : step.nodes) {
    for (const compiler::ValueId id : node->results) {
      const bool stays_inside = reads[id] > 0 && reads[id] == use_counts_[id];
      if (!stays_inside) step.outputs.push_back(concrete_type(program.type(id), frame));
    }
  }
}

}  // namespace tenon::runtime
