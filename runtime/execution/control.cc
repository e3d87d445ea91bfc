// Branches, loops and calls.
#include "runtime/execution/control.h"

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

bool holds(Frame& frame, Slot predicate) {
  const RuntimeValue& value = frame.values[predicate];
  return value.memory ? frame.executor.queues->read_integer(value) : *value.address();
}

// Points `row`, whose rank is one less, at sequence[position].
void view_row(RuntimeValue& row, const RuntimeValue& sequence, int64_t position) {
  row.alias(sequence);
  std::ranges::copy(sequence.shape().subspan(1), row.tensor.shape);
  row.make_dense();
  row.tensor.byte_offset += position * row.bytes();
}

}  // namespace

const Body& branch_taken(Frame& frame, const Step& cond) {
  return cond.bodies[holds(frame, cond.operands[0]) ? 0 : 1];
}

void leave_branch(Frame& frame, const Step& cond, const Body& taken) {
  pass(frame, cond.results, frame, taken.results);
}

void run_cond(Frame& frame, const Step& step, const int64_t*) {
  const Body& body = branch_taken(frame, step);
  frame.run(body);
  leave_branch(frame, step, body);
}

// For a scan, `sizes` has the attributes and then the shapes of the stacked results.
Loop::Loop(Frame& frame, const Step& step, const int64_t* sizes)
    : frame_(frame), step_(step), is_scan_(step.kind == StepKind::kScan) {
  const Body& body = step.bodies[0];
  const size_t carried = is_scan_ ? sizes[1] : body.parameters.size();
  const size_t first = is_scan_ ? 0 : 1;  // After the predicate.
  parameters_ = SlotSpan(body.parameters).first(carried);
  results_ = SlotSpan(body.results).subspan(first, carried);
  // Parameters have consecutive slots.
  for (size_t i = 1; i < carried; ++i)
    overlaps_ |= results_[i] >= parameters_[0] && results_[i] < parameters_[i];
  pass(frame, parameters_, frame, SlotSpan(step.operands).subspan(first, carried));
  if (!is_scan_) {
    goes_on_ = holds(frame, step.operands[0]);
    return;
  }
  length_ = sizes[0];
  is_reversed_ = sizes[2] != 0;
  goes_on_ = length_ > 0;
  allocate_stacks(sizes + 3);
}

void Loop::allocate_stacks(const int64_t* shapes) {
  for (size_t i = parameters_.size(); i < step_.results.size(); ++i) {
    const std::span<const int64_t> shape(shapes, frame_.result(step_, i).tensor.ndim);
    rows_.emplace_back(frame_.allocate(step_.results[i], shape, step_.memory).dtype(),
                       shape.subspan(1));
    shapes += shape.size();
  }
}

bool Loop::begin_turn() {
  if (!goes_on_) return false;
  frame_.executor.check_poll();
  for (size_t i = parameters_.size(); is_scan_ && i < step_.operands.size(); ++i)
    view_row(frame_.values[step_.bodies[0].parameters[i]], frame_.operand(step_, i), position());
  return true;
}

void Loop::end_turn() {
  const Body& body = step_.bodies[0];
  for (size_t i = 0, result = parameters_.size(); i < rows_.size(); ++i, ++result) {
    view_row(rows_[i], frame_.result(step_, result), position());
    frame_.executor.queues->copy(rows_[i], frame_.values[body.results[result]]);
  }
  goes_on_ = is_scan_ ? ++turn_ < length_ : holds(frame_, body.results[0]);
  carry();
}

void Loop::carry() {
  if (!overlaps_) return pass(frame_, parameters_, frame_, results_);
  frame_.spare.resize(std::max(frame_.spare.size(), results_.size()));
  for (size_t i = 0; i < results_.size(); ++i) frame_.spare[i] = frame_.values[results_[i]];
  for (size_t i = 0; i < results_.size(); ++i) frame_.values[parameters_[i]] = frame_.spare[i];
}

void Loop::finish() { pass(frame_, step_.results, frame_, parameters_); }

void run_loop(Frame& frame, const Step& step, const int64_t* sizes) {
  Loop loop(frame, step, sizes);
  for (; loop.begin_turn(); loop.end_turn()) frame.run(step.bodies[0]);
  loop.finish();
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
