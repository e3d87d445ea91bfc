// Running a plan.
#pragma once

#include "runtime/host/value.h"
#include "runtime/planning/plan.h"

namespace tenon::runtime {

struct Executor;

// The values of one call of a routine. It is kept for the next, which then allocates nothing.
struct Frame {
  // What a phase worked out when it was last entered.
  struct Sizes {
    bool valid = false;
    compiler::Integers symbols, values;
    std::map<const Backend*, Scratch> arenas;
    size_t planned = 0, unshared = 0;
  };

  Frame(Executor& executor, const Routine& routine);
  Frame(const Frame&) = delete;

  // The parameters must be in their slots, and the results will be in theirs.
  void run(const Body& body);
  // One step of it, after which the symbols that the step binds have their values.
  void run(const Step& step, const int64_t* sizes);
  // The other parts of running a body: setting symbols, and working out a phase's sizes.
  void bind(const std::vector<Binding>& bindings);
  const int64_t* enter(const Phase& phase);

  RuntimeValue& operand(const Step& step, size_t i) { return values[step.operands[i]]; }
  RuntimeValue& result(const Step& step, size_t i = 0) { return values[step.results[i]]; }
  // Makes a slot a dense tensor of this shape, in memory from the slot's pool.
  RuntimeValue& allocate(Slot slot, std::span<const int64_t> shape, const Backend* memory);
  void copy_into(Slot slot, const RuntimeValue& from, const Backend* memory);

  Executor& executor;
  const Routine& routine;
  std::vector<RuntimeValue> values;
  std::vector<Pool> pools;
  std::vector<TenonValue> arguments;
  compiler::Integers symbols;
  std::vector<Sizes> phases;
  std::vector<RuntimeValue> spare;  // For a loop whose carried values change places.

 private:
  void lay_out(const Phase& phase, Sizes& sizes);
};

}  // namespace tenon::runtime
