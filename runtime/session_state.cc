#include "runtime/session_state.h"

#include <algorithm>

#include "runtime/state/dense_storage.h"

namespace tenon::runtime {

Session::State::Lease::Lease(State& state, const std::function<void()>& poll)
    : devices_(state.lock_devices(poll)), state_(&state) {
  if (!state.runner) state.runner = state.model->runners().take(state.budget);
  state.runner->executor.serve(state.queues, state.poll);
  state.runner->executor.watcher = state.watcher ? &state.watcher : nullptr;
  state.runner->boundary.keep_outputs_on_device(state.keeps_outputs_on_device);
}

Session::State::Lease::~Lease() {
  if (!state_) return;
  if (state_->runner->should_retire()) state_->runner.reset();
  if (!state_->runner || !state_->model->shares_runners()) return;
  if (!state_->storage.empty()) state_->runner->executor.forget_state();
  state_->model->runners().give_back(std::move(state_->runner));
}

Session::State::State(std::shared_ptr<const Model> given)
    : model(std::move(given)),
      queues(model ? model->backends() : Backends(),
             model ? model->device_channels() : Channels()) {
  queues.charge(budget);
}

ChannelLock Session::State::lock_devices(const std::function<void()>& poll) const {
  return model ? ChannelLock(model->device_channels(), poll) : ChannelLock({});
}

void Session::State::open(const StateStorage& changed) {
  finish_rollback();
  if (!changed.empty()) opened = log.mark();
  for (const auto& each : changed) each->begin(&log);
}

void Session::State::commit() {
  if (opened) log.release(*std::exchange(opened, std::nullopt));
}

// The first failure is the one to report, so those that follow from it are dropped.
void Session::State::abort() noexcept {
  if (opened) unfinished = {.mark = *std::exchange(opened, std::nullopt), .release = true};
  try {
    queues.wait();
  } catch (const std::exception&) {
  }
  try {
    finish_rollback();
  } catch (const std::exception&) {
  }
}

void Session::State::finish_rollback() {
  if (!unfinished) return;
  const ChannelLock devices = lock_devices();
  log.rollback(unfinished->mark);
  queues.wait();
  if (unfinished->release) log.release(unfinished->mark);
  unfinished.reset();
}

// State that is handed on may be meant for the next model, which checks it.
void Session::State::edit(const std::function<void()>& change) {
  transact(storage, [&] {
    change();
    if (!model || model->state_use() == StateUse::kHandedOn) return;
    const Lease lease(*this);
    runner->boundary.check_state(storage);
  });
}

void Session::State::execute(ffi::ValueSpan inputs, const StateStorage& state) const {
  runner->boundary.take_inputs(inputs, state);
  runner->executor.main->run(model->plan().main.body);
  runner->executor.check_poll();
  runner->boundary.gather_outputs();
}

void Session::State::rehearse(ffi::ValueSpan inputs) {
  std::vector<ffi::Value> outputs(model->program().outputs.size());
  open(storage);
  try {
    execute(inputs, storage);
    queues.wait();
  } catch (...) {
    abort();
    throw;
  }
  runner->boundary.give_outputs(outputs);
  abort();
  finish_rollback();
}

void Session::State::run_on(std::span<const Ref> refs, ffi::ValueSpan inputs) {
  if (refs.size() != storage.size())
    compiler::fail("the model takes {} refs, but {} were given", storage.size(), refs.size());
  if (model->state_use() != StateUse::kLent)
    compiler::fail("the model was not compiled for refs of the caller");
  finish_rollback();
  if (log.recording()) compiler::fail("a session with a checkpoint can run only on its own state");
  lent.clear();
  written.clear();
  for (size_t i = 0; i < refs.size(); ++i) {
    if (model->writes_state(i) && std::ranges::count(refs, refs[i]) > 1) {
      compiler::fail(
          "a ref is passed twice to a function that writes it\n  pass it once, or pass a copy");
    }
    lent.push_back(refs[i].storage());
    if (model->writes_state(i)) written.push_back(lent.back());
  }
  const Backend* const memory = model->plan().lowered.state_memory;
  if (!memory) return transact(written, [&] { execute(inputs, lent); });
  while (staging.size() < refs.size()) staging.push_back(std::make_shared<DenseStorage>(memory));
  transact(written, [&] {
    for (size_t i = 0; i < refs.size(); ++i) staging[i]->assign(lent[i]->contents(), queues);
    execute(inputs, staging);
    for (size_t i = 0; i < refs.size(); ++i) {
      if (model->writes_state(i)) lent[i]->assign(staging[i]->contents(), queues);
    }
  });
}

void Session::State::require_room_for_outputs(size_t count) const {
  const size_t wanted = model->program().outputs.size();
  if (count != wanted) compiler::fail("the model has {} outputs, not {}", wanted, count);
}

}  // namespace tenon::runtime
