#include "runtime/execution/lockstep.h"

#include <algorithm>

#include "runtime/execution/control.h"
#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

using Members = std::vector<Member>;

class Lockstep {
 public:
  explicit Lockstep(BatchProgress& progress) : progress_(progress) {}

  void run(const Body& body, Members members) {
    for (const Member& member : members) member.frame->bind(body.bindings);
    for (const Phase& phase : body.phases) {
      for (Member& member : members) member.sizes = frame_of(member).enter(phase);
      for (const Step& step : phase.steps) run(step, members);
    }
  }

 private:
  Frame& frame_of(const Member& member) {
    progress_.active = member.index;
    return *member.frame;
  }

  void run(const Step& step, const Members& members) {
    if (members.size() == 1) return run_apart(step, members);
    if (!step.merges.empty()) return run_merged(step, members);
    if (step.bodies.empty()) return run_apart(step, members);
    step.kind == StepKind::kCond ? run_branches(step, members) : run_loops(step, members);
    for (const Member& member : members) member.frame->bind(step.bindings);
  }

  void run_apart(const Step& step, const Members& members) {
    for (const Member& member : members) frame_of(member).run(step, member.sizes + step.sizes);
  }

  void run_merged(const Step& step, Members waiting) {
    for (const Member& member : waiting) frame_of(member).executor.check_poll();
    for (const Merge& merge : step.merges) {
      Members left;
      while (!waiting.empty()) {
        const Members group = take_group(step, merge, waiting);
        progress_.active = group[0].index;
        if (group.size() > 1 && call_merged(step, merge, group)) {
          ++progress_.merged_calls;
          progress_.members_of_merged_calls += std::ssize(group);
        } else {
          left.insert(left.end(), group.begin(), group.end());
        }
      }
      waiting = std::move(left);
    }
    run_apart(step, waiting);
  }

  // The first that is waiting, and all that can share its call.
  static Members take_group(const Step& step, const Merge& merge, Members& waiting) {
    Members group{waiting[0]}, others;
    const bool can_lead = can_merge(merge, group[0]);
    for (const Member& member : std::span(waiting).subspan(1)) {
      const bool joins =
          can_lead && can_merge(merge, member) && can_merge_together(step, merge, group[0], member);
      (joins ? group : others).push_back(member);
    }
    waiting = std::move(others);
    return group;
  }

  void run_branches(const Step& step, const Members& members) {
    Members takers[2];
    for (const Member& member : members)
      takers[&branch_taken(frame_of(member), step) - step.bodies.data()].push_back(member);
    for (const size_t i : {0, 1}) {
      if (!takers[i].empty()) run(step.bodies[i], takers[i]);
      for (const Member& member : takers[i]) leave_branch(frame_of(member), step, step.bodies[i]);
    }
  }

  void run_loops(const Step& step, const Members& members) {
    std::vector<Loop> loops;
    loops.reserve(members.size());
    std::vector<size_t> going;  // Positions in `members`.
    for (const Member& member : members) {
      going.push_back(loops.size());
      loops.emplace_back(frame_of(member), step, member.sizes + step.sizes);
    }
    const auto loop_of = [&](size_t i) -> Loop& {
      progress_.active = members[i].index;
      return loops[i];
    };
    while (true) {
      std::erase_if(going, [&](size_t i) { return !loop_of(i).begin_turn(); });
      if (going.empty()) break;
      Members turning;
      for (const size_t i : going) turning.push_back(members[i]);
      run(step.bodies[0], std::move(turning));
      for (const size_t i : going) loop_of(i).end_turn();
    }
    for (size_t i = 0; i < loops.size(); ++i) loop_of(i).finish();
  }

  BatchProgress& progress_;
};

}  // namespace

void run_in_lockstep(std::vector<Member> members, BatchProgress& progress) {
  const Body& main = members[0].frame->routine.body;
  Lockstep(progress).run(main, std::move(members));
}

}  // namespace tenon::runtime
