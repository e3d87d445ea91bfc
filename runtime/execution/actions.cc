#include "runtime/execution/actions.h"

#include <algorithm>

#include "runtime/execution/executor.h"

namespace tenon::runtime {
namespace {

void show_to_watcher(Frame& frame, const Step& step) {
  const Executor& executor = frame.executor;
  const compiler::Program& program = executor.plan.lowered.program;
  const RegionReport& region = executor.plan.regions[step.region];
  RegionCall call{
      .program = program, .outputs = region.outputs, .backend = executor.backends[step.backend]};
  for (const RegionReport::Entry& entry : region.nodes) call.nodes.push_back(entry.node);
  for (const auto& [name, index] : frame.routine.symbols) call.sizes[name] = frame.symbols[index];
  for (const std::string& name : step.node->binds) call.sizes.erase(name);
  call.read = [&](compiler::ValueId id) {
    if (program.values[id].constant) return *program.values[id].constant;
    const size_t position = std::ranges::find(region.inputs, id) - region.inputs.begin();
    const RuntimeValue copy = executor.queues->clone(frame.operand(step, position), nullptr);
    return compiler::Constant::copy_of(copy.dtype(), {copy.shape().begin(), copy.shape().end()},
                                       copy.address());
  };
  (*executor.watcher)(call);
}

}  // namespace

void run_region(Frame& frame, const Step& step, const int64_t* sizes) {
  Executor& executor = frame.executor;
  executor.check_poll();
  if (executor.watcher) [[unlikely]]
    show_to_watcher(frame, step);
  Launch& launch = executor.launches[step.backend];
  for (const Slot slot : step.pooled) frame.values[slot].allocate(frame.pools[slot], *launch.home);
  for (const auto& [slot, shape] : step.unsized) {
    RuntimeValue& result = frame.values[slot];
    std::copy_n(sizes + shape, result.tensor.ndim, result.tensor.shape);
    result.place(nullptr, 0, launch.home->memory());
  }
  launch.symbols = sizes;
  executor.running_frame = &frame;
  executor.running_step = &step;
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
                   executor.backends[step.backend]->name());
  }
}

void transfer(Frame& frame, const Step& step, const int64_t*) {
  const RuntimeValue& from = frame.operand(step, 0);
  if (from.memory == step.memory) {
    frame.result(step) = from;
  } else {
    frame.copy_into(step.results[0], from, step.memory);
  }
}

void run_step(Frame& frame, const Step& step, const int64_t* sizes) {
  // clang-format off
  switch (step.kind) {
    case StepKind::kRegion: return run_region(frame, step, sizes);
    case StepKind::kTransfer: return transfer(frame, step, sizes);
    case StepKind::kReshape: return view_reshaped(frame, step, sizes);
    case StepKind::kTranspose: return view_transposed(frame, step, sizes);
    case StepKind::kSlice: return view_sliced(frame, step, sizes);
    case StepKind::kBroadcast: return view_broadcast(frame, step, sizes);
    case StepKind::kBind: return bind_elements(frame, step, sizes);
    case StepKind::kNameSize: return name_size(frame, step, sizes);
    case StepKind::kCond: return run_cond(frame, step, sizes);
    case StepKind::kWhile:
    case StepKind::kScan: return run_loop(frame, step, sizes);
    case StepKind::kCall: return run_call(frame, step, sizes);
    case StepKind::kPackedCall: return call_packed(frame, step, sizes);
    case StepKind::kListEmpty: return make_list(frame, step, sizes);
    case StepKind::kListLength: return measure_list(frame, step, sizes);
    case StepKind::kListGet: return get_item(frame, step, sizes);
    case StepKind::kListInsert: return insert_item(frame, step, sizes);
    case StepKind::kListErase: return erase_item(frame, step, sizes);
    case StepKind::kListConcat: return concat_items(frame, step, sizes);
    case StepKind::kRefNew: return make_ref(frame, step, sizes);
    case StepKind::kRefRead: return read_ref(frame, step, sizes);
    case StepKind::kRefAssign: return assign_ref(frame, step, sizes);
    case StepKind::kRefAppend: return append_to_ref(frame, step, sizes);
    case StepKind::kRefWindow: return open_window(frame, step, sizes);
    case StepKind::kRefKeep: return keep_in_ref(frame, step, sizes);
    case StepKind::kRefSelect: return select_in_ref(frame, step, sizes);
    case StepKind::kRefPages: return list_pages(frame, step, sizes);
    case StepKind::kRefSetPages: return write_to_pages(frame, step, sizes);
  }
  // clang-format on
}

}  // namespace tenon::runtime
