// What a model does when it runs, as lists of steps over numbered slots. It holds for every shape.
#pragma once

#include <map>

#include "runtime/host/channel.h"
#include "runtime/host/value.h"
#include "runtime/planning/lowering.h"
#include "runtime/planning/region_report.h"
#include "runtime/planning/step_kind.h"

namespace tenon::runtime {

struct Body;

using Slot = int32_t;
using Slots = std::vector<Slot>;

// Sets a symbol from the size of an axis or, for `bind`, from an element.
struct Binding {
  Slot value;
  int position;
  int symbol;
};

// One way to call a region once for several sessions. See merging.h.
struct Merge {
  std::vector<int> ones;        // The symbols that must be 1.
  std::vector<int> axes;        // Of each operand and then each result; negative if it has none.
  std::vector<bool> is_summed;  // Each of the region's sizes is summed, or else must be equal.
  // The operands without an axis that are not constants, and so must be compared.
  std::vector<size_t> compared;
};

struct Step {
  StepKind kind = StepKind::kRegion;
  const compiler::Node* node = nullptr;
  Slots operands, results;
  size_t sizes = 0;  // Where they begin among those of the phase.
  std::vector<Binding> bindings;
  bool shares = false, needs_dense = false;  // As in Unit.

  const Backend* memory = nullptr;  // Where a transfer or a scan puts its results.
  std::vector<Body> bodies;         // For control flow.

  // For a region.
  Kernel kernel;
  int backend = -1;
  size_t region = 0;
  size_t arguments = 0;  // Where they begin in Routine::arguments.
  Slots pooled;          // The results that take memory from their pools before each call.
  // The results that the kernel sizes, and where their shapes begin in `sizes`.
  std::vector<std::pair<Slot, size_t>> unsized;
  std::vector<Merge> merges;  // Best first.
};

// Steps between which no symbol is bound. All their sizes are worked out, checked and given memory
// when the phase is entered, and only if a symbol has changed since the last time.
struct Phase {
  struct Check {
    const compiler::Node* node;
    size_t sizes;
  };
  struct Result {
    Slot slot;
    size_t shape;  // Where it begins among the sizes.
    int place;     // In the arena; negative if it comes from a pool.
  };

  size_t index = 0;  // Among the phases of the routine.
  std::vector<int> symbols;
  abstract::DimEvaluator evaluator;
  std::vector<Check> checks;
  std::vector<Result> results;
  std::vector<const Backend*> places;
  std::vector<Step> steps;
};

struct Body {
  Slots parameters, results;
  std::vector<Binding> bindings;
  std::vector<Phase> phases;
};

// Main, or a function.
struct Routine {
  Body body;
  std::vector<RuntimeValue> values;  // What each slot starts as: a constant, or a dtype and a rank.
  Slots arguments;                   // Of all regions. -1 - i stands for the launch of backend i.
  std::map<std::string, int> symbols;
  size_t phase_count = 0;
};

struct ExecutionPlan {
  Lowered lowered;
  Routine main;
  std::vector<Routine> functions;
  std::vector<RegionReport> regions;
  std::vector<Buffer> constants;  // Those that were uploaded or realigned.
};

// Compiles the regions, and puts each constant where it is needed. A region that fails to compile,
// or whose constants do not fit, is added to `refusals`, and the plan is then of no use; but that
// throws if no other backend may stand in.
std::unique_ptr<const ExecutionPlan> make_plan(Lowered lowered, const Backends& backends,
                                               const Channels& channels, Refusals& refusals);

}  // namespace tenon::runtime
