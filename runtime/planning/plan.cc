#include "runtime/planning/plan.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/ir/interrupt.h"
#include "compiler/ir/signature.h"
#include "compiler/ops/table.h"
#include "runtime/host/offer.h"
#include "runtime/host/queues.h"
#include "runtime/planning/arena.h"
#include "runtime/planning/likely_sizes.h"
#include "runtime/planning/schedule.h"

namespace tenon::runtime {
namespace {

using compiler::Block;

// A value in one memory.
using Located = std::pair<ValueId, const Backend*>;

// Each constant is realigned or uploaded at most once for each memory.
class Constants {
 public:
  Constants(ExecutionPlan& plan, const Backends& backends, const Channels& channels)
      : plan_(plan), queues_(backends, channels) {}

  const RuntimeValue& in(ValueId id, const Backend* memory) {
    if (const auto found = placed_.find({id, memory}); found != placed_.end()) return found->second;
    const compiler::Constant& constant = *plan_.lowered.program.values[id].constant;
    RuntimeValue value = aligned_view(constant);
    if (memory) {
      value = queues_.clone(value, memory);
      queues_.wait();
      drop_pages(constant);
    }
    // With no owner, it is copied if it is ever handed to the user.
    if (value.owner) plan_.constants.push_back(std::move(value.owner));
    return placed_[{id, memory}] = std::move(value);
  }

 private:
  ExecutionPlan& plan_;
  Queues queues_;
  std::map<Located, RuntimeValue> placed_;
};

struct PhaseDraft {
  Phase phase;
  Shape sizes;
  ArenaLayout layout;

  size_t add(const Shape& more) {
    sizes.insert(sizes.end(), more.begin(), more.end());
    return sizes.size() - more.size();
  }
};

Shape integer_attributes(const Node& node) {
  Shape all;
  for (const std::string_view entry : compiler::split_words(node.op->word.attributes)) {
    const std::string_view name = entry.substr(0, entry.find(':'));
    if (entry.ends_with(":int") || entry.ends_with(":size"))
      all.push_back(node.attributes.dim(name));
    if (entry.ends_with(":ints") || entry.ends_with(":sizes")) {
      std::ranges::copy(node.attributes.dims(name), std::back_inserter(all));
    }
  }
  return all;
}

// The host reads these. Writes that share them then wait for a device only once.
bool is_index_of_write(const Node& node, size_t operand) {
  return (node.is(kRefWindow) && operand >= 1) || (node.is(kRefSetPages) && operand >= 2);
}

class RoutinePlanner {
 public:
  RoutinePlanner(ExecutionPlan& plan, const Backends& backends, Constants& constants,
                 Refusals& refusals, const LikelySizes& likely_sizes)
      : plan_(plan),
        program_(plan.lowered.program),
        backends_(backends),
        constants_(constants),
        refusals_(refusals),
        likely_sizes_(likely_sizes) {}

  Routine run(const Block& block) {
    routine_.body = plan_block(block);
    return std::move(routine_);
  }

 private:
  // Where a slot's tensor lies; unknown for what comes out of control flow or of a list.
  using Home = std::optional<const Backend*>;

  Body plan_block(const Block& block) {
    Body body;
    for (const ValueId id : block.parameters) {
      body.parameters.push_back(define(id, anywhere()));
    }
    body.bindings = bindings(block.parameters, block.binds);
    const Schedule schedule = make_schedule(block, plan_.lowered, backends_);
    const size_t outer_transfers = transferred_.size();
    PhaseDraft draft;
    for (size_t i = 0; i < schedule.units.size(); ++i) {
      const Unit& unit = schedule.units[i];
      const Node& node = *unit.nodes[0];
      if (node.is(compiler::kRequire)) {
        draft.phase.checks.push_back({&node, draft.add(integer_attributes(node))});
        continue;
      }
      Step step = unit.backend < 0 || unit.shares ? plan_host(unit, draft)
                                                  : plan_region(schedule, i, draft);
      step.node = &node;
      step.bindings = bindings(node.results, node.binds, binds_elements(node));
      draft.phase.steps.push_back(std::move(step));
      if (!node.binds.empty()) body.phases.push_back(finish(std::exchange(draft, {})));
    }
    if (!draft.phase.steps.empty() || !draft.phase.checks.empty())
      body.phases.push_back(finish(std::move(draft)));
    for (const ValueId id : block.results) body.results.push_back(slot_of(id));
    for (; transferred_.size() > outer_transfers; transferred_.pop_back())
      copies_.erase(transferred_.back());
    return body;
  }

  Step plan_host(const Unit& unit, PhaseDraft& draft) {
    const Node& node = *unit.nodes[0];
    Step step{.kind = host_step_kind(node),
              .sizes = draft.add(integer_attributes(node)),
              .shares = unit.shares,
              .needs_dense = unit.needs_dense};
    if (node.is(compiler::kScan)) {
      for (const ValueId id : std::span(node.results).subspan(node.attributes.integer("carried")))
        draft.add(program_.tensor(id).shape());
      step.memory = plan_.lowered.state_memory;
    }
    const bool is_strided = unit.backend >= 0 && !node.is(compiler::kReshape);
    for (const ValueId id : node.operands) {
      if (is_strided) {
        step.operands.push_back(slot_in(id, backends_[unit.backend]->memory(), draft));
      } else if (is_index_of_write(node, step.operands.size())) {
        step.operands.push_back(slot_in(id, nullptr, draft));
      } else {
        step.operands.push_back(slot_of(id));
      }
    }
    for (const Block& region : node.regions) step.bodies.push_back(plan_block(region));
    Home home = anywhere();
    if (unit.shares) home = homes_[step.operands[0]];
    if (node.op->effects && !node.is(compiler::kCall)) home = plan_.lowered.state_memory;
    if (step.kind == StepKind::kPackedCall) home = nullptr;
    for (const ValueId id : node.results) step.results.push_back(define(id, home));
    return step;
  }

  Step plan_region(const Schedule& schedule, int index, PhaseDraft& draft) {
    const Unit& unit = schedule.units[index];
    const Backend& backend = *backends_[unit.backend];
    const std::vector<std::string>& binds = unit.nodes[0]->binds;
    // A result that nothing reads may still give a size.
    const bool keeps_all = !binds.empty();
    Offer offer(program_, unit.nodes,
                [&](ValueId id) { return keeps_all || schedule.usage.contains(id); });
    Step step{.kind = StepKind::kRegion,
              .kernel = compile(unit, offer),
              .backend = unit.backend,
              .region = report(unit, offer)};
    const auto before_the_call = [&](Shape dims) {
      for (Dim& dim : dims) {
        if (keeps_all && std::ranges::count(binds, dim.as_symbol())) dim = -1;
      }
      return dims;
    };
    step.sizes = draft.add(before_the_call(offer.symbols()));

    for (size_t i = 0; i < offer.inputs().size(); ++i) {
      const ValueId id = offer.inputs()[i];
      const std::optional<compiler::Constant>& constant = program_.values[id].constant;
      const bool absorbed = constant && step.kernel.absorbed[i];
      if (absorbed) drop_pages(*constant);
      step.operands.push_back(
          absorbed ? add_slot(RuntimeValue(constant->dtype, constant->shape), nullptr)
                   : slot_in(id, backend.memory(), draft));
    }
    for (const ValueId id : offer.outputs()) {
      const Slot slot = step.results.emplace_back(define(id, backend.memory()));
      const abstract::Tensor& type = program_.tensor(id);
      const Shape shape = before_the_call(type.shape());
      const bool is_sized = shape == type.shape();
      const bool in_arena = !keeps_all && !schedule.usage.at(id).escapes;
      const int place =
          in_arena ? draft.layout.assign(type, backend.memory(), index, schedule.usage.at(id).last)
                   : -1;
      if (is_sized) draft.phase.results.push_back({slot, draft.add(shape), place});
      if (is_sized && !in_arena) step.pooled.push_back(slot);
      if (!is_sized) step.unsized.push_back({slot, draft.add(shape) - step.sizes});
    }
    step.arguments = routine_.arguments.size();
    routine_.arguments.push_back(-1 - unit.backend);
    for (const Slots* slots : {&step.operands, &step.results}) {
      routine_.arguments.insert(routine_.arguments.end(), slots->begin(), slots->end());
    }
    for (const MergeAxis& axis : plan_.lowered.merging.axes_of(unit.nodes))
      step.merges.push_back(plan_merge(offer, axis));
    return step;
  }

  // Planning goes on after a failure, so that one attempt finds all of them.
  Kernel compile(const Unit& unit, Offer& offer) {
    const Backend& backend = *backends_[unit.backend];
    compiler::check_for_interrupt();
    try {
      Kernel kernel = backend.compile(offer.graph(likely_sizes_));
      for (size_t i = 0; i < offer.inputs().size(); ++i) {
        const ValueId id = offer.inputs()[i];
        if (program_.values[id].constant && !kernel.absorbed[i])
          constants_.in(id, backend.memory());
      }
      return kernel;
    } catch (const ffi::Error& error) {
      const bool is_host_full =
          !backend.memory() && error.kind() == std::string_view("MemoryError");
      const bool is_only_one = unit.nodes[0]->op->custom || &backend == backends_.back().get();
      if (backend.is_named() || is_host_full || is_only_one) throw;
      refusals_.add(unit.backend, program_, unit.nodes, error.what());
      return {.absorbed = std::vector<uint8_t>(offer.inputs().size(), 1)};
    }
  }

  Merge plan_merge(const Offer& offer, const MergeAxis& axis) const {
    Merge merge;
    for (const std::string& name : axis.ones) merge.ones.push_back(routine_.symbols.at(name));
    for (const ValueId id : offer.inputs()) {
      const int position = axis.position_in(program_.tensor(id).shape());
      if (position < 0 && !program_.values[id].constant)
        merge.compared.push_back(merge.axes.size());
      merge.axes.push_back(position);
    }
    for (const ValueId id : offer.outputs())
      merge.axes.push_back(axis.position_in(program_.tensor(id).shape()));
    for (const Dim& size : offer.symbols()) merge.is_summed.push_back(axis.is_in(size));
    return merge;
  }

  size_t report(const Unit& unit, const Offer& offer) {
    RegionReport& region =
        plan_.regions.emplace_back(RegionReport{.backend = backends_[unit.backend]->name(),
                                                .inputs = offer.inputs(),
                                                .outputs = offer.outputs()});
    for (const Node* node : unit.nodes)
      region.nodes.push_back({node, plan_.lowered.placement.at(node).declined});
    return plan_.regions.size() - 1;
  }

  Phase finish(PhaseDraft draft) {
    std::set<std::string> used;
    for (const Dim& dim : std::unordered_set(draft.sizes.begin(), draft.sizes.end())) {
      for (std::string& name : dim.symbols()) used.insert(std::move(name));
    }
    Phase& phase = draft.phase;
    phase.index = routine_.phase_count++;
    for (const std::string& name : used) phase.symbols.push_back(routine_.symbols.at(name));
    phase.evaluator = abstract::DimEvaluator({used.begin(), used.end()}, draft.sizes);
    phase.places = draft.layout.places();
    return std::move(phase);
  }

  std::vector<Binding> bindings(const ValueIds& ids, const std::vector<std::string>& binds,
                                bool from_elements = false) {
    std::vector<Binding> found;
    std::set<std::string> unbound(binds.begin(), binds.end());
    for (const std::string& name : binds) routine_.symbols.emplace(name, routine_.symbols.size());
    for (const ValueId id : ids) {
      const auto* tensor = program_.type(id).get_if<abstract::Tensor>();
      if (!tensor || unbound.empty()) continue;
      const Shape& dims = from_elements ? *tensor->elements() : tensor->shape();
      for (int i = 0; i < std::ssize(dims); ++i) {
        const std::optional<std::string> name = dims[i].as_symbol();
        if (name && unbound.erase(*name))
          found.push_back({slots_.at(id), i, routine_.symbols.at(*name)});
      }
    }
    return found;
  }

  Home anywhere() const {
    return std::ranges::any_of(backends_, &Backend::memory) ? std::nullopt : Home(nullptr);
  }

  Slot add_slot(const RuntimeValue& initial, Home home) {
    routine_.values.push_back(initial);
    homes_.push_back(home);
    return static_cast<Slot>(homes_.size() - 1);
  }

  Slot add_slot_like(ValueId id, Home home) {
    const auto* tensor = program_.type(id).get_if<abstract::Tensor>();
    return add_slot(
        tensor ? RuntimeValue(tensor->dtype(), Integers(tensor->rank())) : RuntimeValue(), home);
  }

  Slot define(ValueId id, Home home) { return slots_[id] = add_slot_like(id, home); }

  Slot constant_slot(ValueId id, const Backend* memory) {
    const auto [entry, is_new] = copies_.try_emplace({id, memory});
    if (is_new) entry->second = add_slot(constants_.in(id, memory), memory);
    return entry->second;
  }

  // Wherever it lies.
  Slot slot_of(ValueId id) {
    return program_.values[id].constant ? constant_slot(id, nullptr) : slots_.at(id);
  }

  Slot slot_in(ValueId id, const Backend* memory, PhaseDraft& draft) {
    if (program_.values[id].constant) return constant_slot(id, memory);
    const Slot source = slots_.at(id);
    if (homes_[source] == Home(memory)) return source;
    const auto [entry, is_new] = copies_.try_emplace({id, memory});
    if (is_new) {
      entry->second = add_slot_like(id, memory);
      transferred_.push_back(entry->first);
      draft.phase.steps.push_back({.kind = StepKind::kTransfer,
                                   .operands = {source},
                                   .results = {entry->second},
                                   .memory = memory});
    }
    return entry->second;
  }

  ExecutionPlan& plan_;
  const Program& program_;
  const Backends& backends_;
  Constants& constants_;
  Refusals& refusals_;
  const LikelySizes& likely_sizes_;
  Routine routine_;
  std::vector<Home> homes_;
  std::unordered_map<ValueId, Slot> slots_;
  std::map<Located, Slot> copies_;
  std::vector<Located> transferred_;  // Those copies that last only to the end of their block.
};

}  // namespace

std::unique_ptr<const ExecutionPlan> make_plan(Lowered lowered, const Backends& backends,
                                               const Channels& channels, Refusals& refusals) {
  auto plan = std::make_unique<ExecutionPlan>();
  plan->lowered = std::move(lowered);
  Constants constants(*plan, backends, channels);
  const Program& program = plan->lowered.program;
  const LikelySizes likely_sizes = likely_sizes_in(program, backends);
  const auto plan_routine = [&](const Block& block) {
    return RoutinePlanner(*plan, backends, constants, refusals, likely_sizes).run(block);
  };
  plan->main = plan_routine(program.main);
  for (const compiler::Function& function : program.functions)
    plan->functions.push_back(plan_routine(function.body));
  return plan;
}

}  // namespace tenon::runtime
