// Running a plan.
#pragma once

#include <deque>

#include "runtime/launch.h"
#include "runtime/plan.h"
#include "runtime/session.h"

namespace tenon::runtime {

struct Machine;

// The values of one call of a routine. It is kept for the next, which then allocates nothing.
struct Frame {
  // What a phase worked out when it was last entered.
  struct Sizes {
    bool valid = false;
    compiler::Integers symbols, values;
    std::map<const Backend*, Scratch> arenas;
    size_t planned = 0, unshared = 0;
  };

  Frame(Machine& machine, const Routine& routine);
  Frame(const Frame&) = delete;

  // The parameters must be in their slots, and the results will be in theirs.
  void run(const Body& body);

  Datum& operand(const Step& step, size_t i) { return values[step.operands[i]]; }
  Datum& result(const Step& step, size_t i = 0) { return values[step.results[i]]; }
  // Makes a slot a dense tensor of this shape, in memory from the slot's pool.
  Datum& allocate(Slot slot, std::span<const int64_t> shape, const Backend* memory);
  void copy_into(Slot slot, const Datum& from, const Backend* memory);

  Machine& machine;
  const Routine& routine;
  std::vector<Datum> values;
  std::vector<Pool> pools;
  std::vector<TenonValue> arguments;
  compiler::Integers symbols;
  std::vector<Sizes> phases;
  std::vector<Datum> spare;  // For a loop whose carried values change places.

 private:
  const int64_t* enter(const Phase& phase);
  void lay_out(const Phase& phase, Sizes& sizes);
};

// All that one session needs to run a plan.
struct Machine {
  explicit Machine(const Model& model);
  Machine(const Machine&) = delete;

  void check_poll() const {
    if (poll) poll();
  }
  // All but the state and the log.
  MemoryReport memory() const;

  const Plan& plan;
  const Backends& backends;
  const std::shared_ptr<Budget> budget = std::make_shared<Budget>();
  Queues queues;
  std::deque<Launch> launches;  // One for each backend.
  std::function<void()> poll;
  bool profiling = false;
  std::vector<RegionProfile> profile;
  compiler::Integers integers;  // For a step's own use.

  // The region that is running.
  Frame* running_frame = nullptr;
  const Step* running_step = nullptr;

  // For each function, a frame for each of its calls that have been under way at once.
  struct Calls {
    std::deque<Frame> frames;
    size_t active = 0;
  };
  std::deque<Calls> calls;
  int depth = 0;
  std::optional<Frame> main;
};

}  // namespace tenon::runtime
