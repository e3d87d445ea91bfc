#include "runtime/planning/lowering.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "compiler/ops/types.h"
#include "compiler/passes/in_place.h"
#include "compiler/passes/rewriter.h"
#include "runtime/planning/decomposition.h"
#include "runtime/planning/transposed_weights.h"

namespace tenon::runtime {
namespace {

using namespace compiler;
using NodeSet = std::unordered_set<const Node*>;

bool is_partial_write(const Node& node) { return node.is(kRefSet) || node.is(kRefAdd); }

Values lower_partial_write(Rewriter& rewriter, const Node& node) {
  Builder& builder = rewriter.builder();
  Values operands = rewriter.values(node.operands);
  const std::span<const Value> indices = std::span(operands).subspan(2);
  Shape common;
  for (const Value& index : indices) common = broadcast_shapes(builder, common, index.shape());
  Values logged{operands[0]};
  for (const Value& index : indices) logged.push_back(broadcast(index, common));
  operands[0] = builder.apply(kRefWindow, logged, rewriter.attributes(node));
  return builder.apply_all(kStore, operands,
                           {{"axis", node.attributes.dim("axis")},
                            {"combine", std::string(node.is(kRefAdd) ? "add" : "replace")}});
}

Value whole_window(Value ref) {
  const Shape& shape = contents(ref).shape();
  return ref.builder->apply(kRefWindow, {ref},
                            {{"starts", Shape(shape.size(), 0)},
                             {"steps", Shape(shape.size(), 1)},
                             {"shape", shape},
                             {"permutation", as_dims(range(shape.size()))},
                             {"axis", Dim(0)}});
}

// Its shape rule takes refs, so it is not asked again.
Values lower_custom_write(Rewriter& rewriter, const Node& node) {
  Node lowered{node.op, {}, rewriter.attributes(node)};
  for (const Value& operand : rewriter.values(node.operands)) {
    lowered.operands.push_back(operand.type().is<abstract::Ref>() ? whole_window(operand).id
                                                                  : operand.id);
  }
  Types results;
  for (const ValueId result : node.results) {
    results.push_back(map_sizes(rewriter.source().type(result), [&](const Dim& dim) {
      const std::optional<std::string> symbol = dim.as_symbol();
      return symbol && std::ranges::count(node.binds, *symbol) ? Dim::unknown() : rewriter.dim(dim);
    }));
  }
  return rewriter.builder().emit(std::move(lowered), results);
}

Program lower_once(const Program& program, const Environment& environment,
                   const NodeSet& decomposed) {
  return rewrite(program, environment,
                 [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
                   if (decomposed.contains(&node)) return rewriter.decompose(node);
                   if (is_partial_write(node)) return lower_partial_write(rewriter, node);
                   if (node.op->custom && writes_in_place(node))
                     return lower_custom_write(rewriter, node);
                   return std::nullopt;
                 });
}

void for_all_nodes(const Program& program, const std::function<void(const Node&)>& visit) {
  for_each_node(program.main, visit);
  for (const Function& function : program.functions) for_each_node(function.body, visit);
}

bool runs_decomposed(const Program& program, const Node& node, const Environment& environment,
                     const std::shared_ptr<const Backend>& backend) {
  const Program parts = decomposition_of(program, node, environment);
  return std::ranges::all_of(place(parts, {backend}, nullptr), [&](const auto& entry) {
    const Node& part = *entry.first;
    return entry.second.backend >= 0 || part.is(kReshape) ||
           (part.op->decompose && runs_decomposed(parts, part, environment, backend));
  });
}

// A composite goes to the first backend that claims either it or all of its parts.
NodeSet composites_to_decompose(const Lowered& lowered, const Environment& environment,
                                const Backends& backends, const Refusals& refusals) {
  NodeSet chosen;
  for (const auto& entry : lowered.placement) {
    const Node& node = *entry.first;
    const int claimant = entry.second.backend;
    const auto runs = [&](const auto& backend) {
      return !refusals.has(&backend - backends.data(), lowered.program, node) &&
             runs_decomposed(lowered.program, node, environment, backend);
    };
    if (node.op->decompose &&
        (claimant < 0 || std::any_of(backends.begin(), backends.begin() + claimant, runs))) {
      chosen.insert(&node);
    }
  }
  return chosen;
}

// Sets the program and its placement, after decomposing what no backend takes whole.
void place_all(Lowered& lowered, const Program& program, const Environment& environment,
               const Backends& backends, const Refusals& refusals) {
  bool has_writes = false;
  for_all_nodes(program, [&](const Node& node) {
    has_writes |= is_partial_write(node) || (node.op->custom && writes_in_place(node));
  });
  lowered.program = has_writes ? lower_once(program, environment, {}) : program;
  const auto is_stranded = [](const auto& entry) {
    return entry.second.backend < 0 && writes_in_place(*entry.first);
  };
  while (true) {
    lowered.placement = place(lowered.program, backends, lowered.state_memory, refusals);
    if (lowered.state_memory && std::ranges::any_of(lowered.placement, is_stranded)) {
      lowered.state_memory = nullptr;
      continue;
    }
    const NodeSet decomposed = composites_to_decompose(lowered, environment, backends, refusals);
    if (!decomposed.empty()) {
      lowered.program = lower_once(lowered.program, environment, decomposed);
      continue;
    }
    std::optional<Program> transposed = with_weights_transposed(
        lowered.program, environment, lowered.placement, backends, lowered.state_memory, refusals);
    if (!transposed) return;
    lowered.program = std::move(*transposed);
  }
}

// Fails if no state suits pages, or if these backends would have to copy it out of them.
bool place_with_pages(Lowered& lowered, const Program& program, const Environment& environment,
                      const Backends& backends, const Refusals& refusals) {
  if (lowered.state_axes.empty()) return false;
  const Backend* const memory = lowered.state_memory;
  lowered.paging = choose_paged_state(program, place(program, backends, nullptr, refusals),
                                      lowered.state_axes, memory);
  if (std::ranges::none_of(lowered.paging, [](const PagedRef& ref) { return !!ref.pool; }))
    return false;
  place_all(lowered, with_paged_state(program, environment, lowered.paging), environment, backends,
            refusals);
  return lowered.state_memory == memory &&
         reads_pages_in_place(lowered.program, lowered.placement, backends, memory);
}

}  // namespace

constinit const Operation kRefWindow{
    .word = {"ref_window", "ref indices*",
             "starts:sizes steps:sizes shape:sizes permutation:ints axis:int",
             "A slice of a ref, transposed, in which the indexed elements may be written."},
    .form = Form::kHost,
    .infer = [](const Application& call) -> Types {
      return {
          Tensor(contents(call[0]).dtype(), transposed_shape(call, call.attributes.dims("shape")))};
    },
    .effects = writes_first_operand,
};

std::string describe(const Node& node) {
  return node.label.empty() ? std::string(node.op->name())
                            : fmt::format("{} \"{}\"", node.op->name(), node.label);
}

Lowered lower(const Program& program, const Environment& environment, const Backends& backends,
              StateUse use, const Refusals& refusals) {
  const bool is_for_sessions = use == StateUse::kSessions;
  const std::optional<Program> updated = update_in_place(
      program, environment, is_for_sessions ? RefOwner::kSession : RefOwner::kCaller);
  const Program& in_place = updated ? *updated : program;

  Lowered lowered;
  for (const ValueId id : program.main.parameters) lowered.declared.push_back(program.type(id));
  lowered.state_axes = find_state_axes(in_place, lowered.declared);
  const Backend* device = nullptr;
  for (const auto& backend : backends) {
    if (!device) device = backend->memory();
  }
  lowered.state_memory = use == StateUse::kHandedOn ? nullptr : device;

  if (!is_for_sessions || !place_with_pages(lowered, in_place, environment, backends, refusals)) {
    lowered.paging.assign(lowered.state_axes.size(), {});
    place_all(lowered, in_place, environment, backends, refusals);
  }
  for_all_nodes(lowered.program, [&](const Node& node) {
    const auto found = lowered.placement.find(&node);
    if (found == lowered.placement.end() || found->second.backend >= 0) return;
    fail("{}: no backend can run it\n  {}", describe(node), found->second.declined);
  });
  if (is_for_sessions) lowered.merging = Merging(lowered.program, environment, lowered.state_axes);
  return lowered;
}

}  // namespace tenon::runtime
