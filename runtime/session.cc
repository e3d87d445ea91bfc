#include "runtime/session.h"

#include <algorithm>

#include "runtime/execution/profiler.h"
#include "runtime/session_state.h"
#include "runtime/state/dense_storage.h"
#include "runtime/state/paged_storage.h"

namespace tenon::runtime {

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

Session::Session(std::shared_ptr<const Model> model)
    : Session(std::make_unique<State>(std::move(model))) {
  const Lowered& lowered = state_->model->plan().lowered;
  state_->names = state_->model->state_names();
  for (const PagedRef& ref : lowered.paging) {
    if (ref.pool) {
      state_->storage.push_back(std::make_shared<PagedStorage>(ref.pool, ref.axis));
    } else {
      state_->storage.push_back(std::make_shared<DenseStorage>(lowered.state_memory));
    }
  }
}

Session Session::without_model(std::vector<std::string> state_names) {
  auto state = std::make_unique<State>(nullptr);
  while (state->storage.size() < state_names.size())
    state->storage.push_back(std::make_shared<DenseStorage>(nullptr));
  state->names = std::make_shared<const std::vector<std::string>>(std::move(state_names));
  return Session(std::move(state));
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::shared_ptr<const Model>& Session::model() const { return state_->model; }
const std::vector<std::string>& Session::state_names() const { return *state_->names; }

void Session::hand_on(std::shared_ptr<const Model> next) {
  State& state = *state_;
  state.finish_rollback();
  StateStorage storage;
  for (const std::string& name : *next->state_names()) {
    const size_t known = std::ranges::find(*state.names, name) - state.names->begin();
    storage.push_back(known < state.storage.size() ? state.storage[known]
                                                   : std::make_shared<DenseStorage>(nullptr));
  }
  for (const auto& each : state.storage) {
    if (!std::ranges::count(storage, each)) state.left_behind.push_back(each);
  }
  state.runner.reset();
  state.queues.reopen(next->backends(), next->device_channels(), state.budget);
  state.storage = std::move(storage);
  state.names = next->state_names();
  state.model = std::move(next);
}

void Session::run(ffi::ValueSpan inputs, std::span<ffi::Value> outputs, std::span<const Ref> refs) {
  State& state = *state_;
  state.require_room_for_outputs(outputs.size());
  const State::Lease lease(state, state.poll);
  if (refs.empty()) {
    state.transact(state.storage, [&] { state.execute(inputs, state.storage); });
  } else {
    state.run_on(refs, inputs);
  }
  state.runner->boundary.give_outputs(outputs);
}

effects::Mark Session::checkpoint() {
  state_->finish_rollback();
  return state_->log.mark();
}

void Session::rollback(effects::Mark mark) {
  state_->finish_rollback();
  if (!state_->log.is_live(mark)) state_->log.rollback(mark);  // Throws, with the reason.
  state_->unfinished = {.mark = mark, .release = false};
  state_->finish_rollback();
}

void Session::release(effects::Mark mark) {
  state_->finish_rollback();
  if (state_->log.is_live(mark)) state_->log.release(mark);
}

Session Session::fork() {
  State& state = *state_;
  {
    const std::lock_guard lock(state.forking);
    state.finish_rollback();
  }
  const ChannelLock devices = state.lock_devices();
  auto twin = std::make_unique<State>(state.model);
  twin->keeps_outputs_on_device = state.keeps_outputs_on_device;
  twin->budget->limit = state.budget->limit;
  twin->names = state.names;
  twin->storage.reserve(state.storage.size());
  for (const auto& each : state.storage)
    twin->storage.push_back(each->fork(state.log.recording(), twin->queues));
  twin->queues.wait();
  return Session(std::move(twin));
}

void Session::trim() {
  State& state = *state_;
  state.finish_rollback();
  state.runner.reset();
  state.log.shrink();
  for (const auto& each : state.storage) each->trim();
  if (state.model) state.model->trim();
}

void Session::watch_regions(RegionWatcher watcher) { state_->watcher = std::move(watcher); }

void Session::set_poll(std::function<void()> poll) { state_->poll = std::move(poll); }

void Session::set_memory_budget(size_t bytes) { state_->budget->limit = bytes; }

std::shared_ptr<void> Session::spend(size_t bytes) {
  return std::make_shared<Expense>(state_->queues.for_memory(nullptr).spend(bytes));
}

void Session::keep_outputs_on_device() { state_->keeps_outputs_on_device = true; }

RunProfile Session::profile(ffi::ValueSpan inputs) {
  State& state = *state_;
  const State::Lease lease(state, state.poll);
  Profiler profiler(state.runner->executor);
  state.rehearse(inputs);
  return profiler.take();
}

MemoryReport Session::memory() const {
  const State& state = *state_;
  MemoryReport report;
  if (state.model)
    report =
        state.runner ? state.runner->executor.memory() : state.model->runners().latest_memory();
  for (const auto& each : state.storage) report.state += each->bytes();
  report.log = state.log.bytes_held();
  report.total = state.budget->used;
  return report;
}

}  // namespace tenon::runtime
