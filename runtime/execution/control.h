// Branches and loops a part at a time, so that several frames can go through them together.
#pragma once

#include "runtime/execution/frame.h"

namespace tenon::runtime {

const Body& branch_taken(Frame& frame, const Step& cond);
// After that body has run.
void leave_branch(Frame& frame, const Step& cond, const Body& taken);

// A `while` or a `scan` under way:
//
//   for (; loop.begin_turn(); loop.end_turn()) frame.run(step.bodies[0]);
//   loop.finish();
class Loop {
 public:
  Loop(Frame& frame, const Step& step, const int64_t* sizes);

  bool begin_turn();
  void end_turn();
  void finish();

 private:
  void allocate_stacks(const int64_t* shapes);
  void carry();
  int64_t position() const { return is_reversed_ ? length_ - 1 - turn_ : turn_; }

  Frame& frame_;
  const Step& step_;
  const bool is_scan_;
  // The carried values, as the body takes them and as it gives them.
  std::span<const Slot> parameters_, results_;
  bool overlaps_ = false;  // Some of those results are parameters that an earlier one replaces.
  bool goes_on_ = false;

  int64_t length_ = 0, turn_ = 0;
  bool is_reversed_ = false;
  std::vector<RuntimeValue> rows_;  // One of each stacked result.
};

}  // namespace tenon::runtime
