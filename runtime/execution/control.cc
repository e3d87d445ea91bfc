// Branches, loops and calls.
#include <algorithm>

#include "compiler/ir/stack.h"
#include "runtime/execution/actions.h"
#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

// Each level takes a few hundred bytes of the thread's stack for each branch or loop it is in.
constexpr int kMaxCallDepth = 2000;

using SlotSpan = std::span<const Slot>;

void pass(Frame& to, SlotSpan targets, const Frame& from, SlotSpan sources) {
  for (size_t i = 0; i < sources.size(); ++i) to.values[targets[i]] = from.values[sources[i]];
}

// Passes a loop's results to its parameters, some of which may be among those results.
class Carry {
 public:
  Carry(Frame& frame, SlotSpan parameters, SlotSpan results)
      : frame_(frame), parameters_(parameters), results_(results) {
    // Parameters have consecutive slots.
    for (size_t i = 1; i < results.size(); ++i)
      overlaps_ |= results[i] >= parameters[0] && results[i] < parameters[i];
  }

  void operator()() const {
    if (!overlaps_) return pass(frame_, parameters_, frame_, results_);
    frame_.spare.resize(std::max(frame_.spare.size(), results_.size()));
    for (size_t i = 0; i < results_.size(); ++i) frame_.spare[i] = frame_.values[results_[i]];
    for (size_t i = 0; i < results_.size(); ++i) frame_.values[parameters_[i]] = frame_.spare[i];
  }

 private:
  Frame& frame_;
  SlotSpan parameters_, results_;
  bool overlaps_ = false;
};

bool holds(Frame& frame, Slot predicate) {
  const RuntimeValue& value = frame.values[predicate];
  return value.memory ? frame.executor.queues.read_integer(value) : *value.address();
}

// Points `row`, whose rank is one less, at sequence[position].
void view_row(RuntimeValue& row, const RuntimeValue& sequence, int64_t position) {
  row.alias(sequence);
  std::ranges::copy(sequence.shape().subspan(1), row.tensor.shape);
  row.make_dense();
  row.tensor.byte_offset += position * row.bytes();
}

}  // namespace

void run_cond(Frame& frame, const Step& step, const int64_t*) {
  const Body& body = step.bodies[holds(frame, step.operands[0]) ? 0 : 1];
  frame.run(body);
  pass(frame, step.results, frame, body.results);
}

void run_while(Frame& frame, const Step& step, const int64_t*) {
  const Body& body = step.bodies[0];
  const Carry carry(frame, body.parameters, SlotSpan(body.results).subspan(1));
  pass(frame, body.parameters, frame, SlotSpan(step.operands).subspan(1));
  for (bool more = holds(frame, step.operands[0]); more;) {
    frame.executor.check_poll();
    frame.run(body);
    more = holds(frame, body.results[0]);
    carry();
  }
  pass(frame, step.results, frame, body.parameters);
}

// After the attributes, `sizes` has the shapes of the stacked results.
void run_scan(Frame& frame, const Step& step, const int64_t* sizes) {
  const int64_t length = sizes[0], carried = sizes[1], reverse = sizes[2];
  const Body& body = step.bodies[0];
  const SlotSpan parameters = SlotSpan(body.parameters).first(carried);
  const Carry carry(frame, parameters, SlotSpan(body.results).first(carried));
  pass(frame, parameters, frame, SlotSpan(step.operands).first(carried));

  std::vector<RuntimeValue> rows;
  sizes += 3;
  for (size_t i = carried; i < step.results.size(); ++i) {
    const std::span<const int64_t> shape(sizes, frame.result(step, i).tensor.ndim);
    rows.emplace_back(frame.allocate(step.results[i], shape, step.memory).dtype(),
                      shape.subspan(1));
    sizes += shape.size();
  }
  for (int64_t turn = 0; turn < length; ++turn) {
    frame.executor.check_poll();
    const int64_t position = reverse ? length - 1 - turn : turn;
    for (size_t i = carried; i < step.operands.size(); ++i)
      view_row(frame.values[body.parameters[i]], frame.operand(step, i), position);
    frame.run(body);
    for (size_t i = 0; i < rows.size(); ++i) {
      view_row(rows[i], frame.result(step, carried + i), position);
      frame.executor.queues.copy(rows[i], frame.values[body.results[carried + i]]);
    }
    carry();
  }
  pass(frame, step.results, frame, parameters);
}

void run_call(Frame& frame, const Step& step, const int64_t* sizes) {
  Executor& executor = frame.executor;
  const size_t function = sizes[0];
  if (executor.depth == kMaxCallDepth) {
    compiler::fail("{} recurses deeper than the limit of {} calls\n  write it as a loop",
                   executor.plan.lowered.program.functions[function].name, kMaxCallDepth);
  }
  if (compiler::is_stack_low()) {
    compiler::fail("after {} calls, {} recurses {}", executor.depth,
                   executor.plan.lowered.program.functions[function].name,
                   compiler::kTooDeepForStack);
  }
  executor.check_poll();
  Executor::Calls& calls = executor.calls[function];
  if (calls.active == calls.frames.size())
    calls.frames.emplace_back(executor, executor.plan.functions[function]);
  Frame& callee = calls.frames[calls.active++];
  struct Leave {
    int& depth;
    size_t& active;
    ~Leave() { --depth, --active; }
  } leave{++executor.depth, calls.active};
  const Body& body = callee.routine.body;
  pass(callee, body.parameters, frame, step.operands);
  callee.run(body);
  pass(frame, step.results, callee, body.results);
}

}  // namespace tenon::runtime
