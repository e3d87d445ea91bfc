#include "runtime/actions.h"

#include <algorithm>
#include <chrono>

#include "compiler/ops/table.h"
#include "runtime/machine.h"

namespace tenon::runtime {
namespace {

void launch_region(Frame& frame, const Step& step, const int64_t* sizes) {
  Machine& machine = frame.machine;
  Launch& launch = machine.launches[step.backend];
  for (const Slot slot : step.pooled) frame.values[slot].allocate(frame.pools[slot], *launch.home);
  for (const auto& [slot, shape] : step.unsized) {
    Datum& result = frame.values[slot];
    std::copy_n(sizes + shape, result.tensor.ndim, result.tensor.shape);
    result.place(nullptr, 0, launch.home->memory());
  }
  launch.symbols = sizes;
  machine.running_frame = &frame;
  machine.running_step = &step;
  try {
    step.kernel(&frame.arguments[step.arguments], 1 + step.operands.size() + step.results.size());
  } catch (const ffi::Error&) {
    launch.rethrow_stop();
    throw;
  }
  launch.rethrow_stop();
  // What lies in host memory may be read at once, by the host or by another backend.
  if (launch.queue && !launch.home->memory()) launch.home->wait();
  for (const auto& entry : step.unsized) {
    if (frame.values[entry.first].tensor.data) continue;
    compiler::fail("{}: the backend \"{}\" did not size its result", describe(*step.node),
                   machine.backends[step.backend]->name());
  }
}

}  // namespace

void run_region(Frame& frame, const Step& step, const int64_t* sizes) {
  Machine& machine = frame.machine;
  machine.check_poll();
  if (!machine.profiling) return launch_region(frame, step, sizes);
  const auto start = std::chrono::steady_clock::now();
  launch_region(frame, step, sizes);
  machine.queues.of(step.backend).wait();
  RegionProfile& profile = machine.profile[step.region];
  profile.seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  ++profile.calls;
}

void transfer(Frame& frame, const Step& step, const int64_t*) {
  const Datum& from = frame.operand(step, 0);
  if (from.memory == step.memory) {
    frame.result(step) = from;
  } else {
    frame.copy_into(step.results[0], from, step.memory);
  }
}

Step::Action action_for(const compiler::Node& node) {
  using namespace compiler;
  static constexpr std::pair<const Operation*, Step::Action> kActions[] = {
      {&kReshape, view_reshaped},   {&kTranspose, view_transposed},
      {&kSlice, view_sliced},       {&kBroadcast, view_broadcast},
      {&kBind, bind_elements},      {&kCond, run_cond},
      {&kWhile, run_while},         {&kScan, run_scan},
      {&kCall, run_call},           {&kListEmpty, make_list},
      {&kListLength, measure_list}, {&kListGet, get_item},
      {&kListInsert, insert_item},  {&kListErase, erase_item},
      {&kListConcat, concat_items}, {&kRefNew, make_ref},
      {&kRefGet, read_ref},         {&kRefFreeze, read_ref},
      {&kRefAssign, assign_ref},    {&kRefAppend, append_to_ref},
      {&kRefWindow, open_window},   {&kNameSize, name_size},
  };
  for (const auto& [op, action] : kActions) {
    if (node.op == op) return action;
  }
  fail("{} must be transformed away before the program can run", describe(node));
}

}  // namespace tenon::runtime
