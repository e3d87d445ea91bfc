#include "runtime/session.h"

#include <algorithm>

#include "compiler/ir/scoped.h"
#include "runtime/execution/boundary.h"
#include "runtime/execution/profiler.h"

namespace tenon::runtime {

struct Session::State {
  explicit State(std::shared_ptr<const Model> given)
      : model(std::move(given)),
        executor(model->plan(), model->backends()),
        boundary(executor),
        storage(make_storage()) {}

  StateStorage make_storage() const {
    StateStorage made(model->state().size());
    for (auto& each : made) each = std::make_shared<RefStorage>(executor.plan.lowered.state_memory);
    return made;
  }

  // A device can fail a rollback too. It is then finished before anything else is done.
  void finish_rollback() {
    if (!unfinished) return;
    log.rollback(unfinished->mark);
    executor.queues.wait();
    if (unfinished->release) log.release(unfinished->mark);
    unfinished.reset();
  }

  template <class Change>
  void transact(const StateStorage& changed, Change change) {
    finish_rollback();
    const effects::Mark mark = changed.empty() ? effects::Mark() : log.mark();
    for (const auto& each : changed) each->begin(&log);
    try {
      change();
      executor.queues.wait();
    } catch (...) {
      if (!changed.empty()) unfinished = {mark, true};
      recover();
      throw;
    }
    if (!changed.empty()) log.release(mark);
  }

  // The first failure is the one to report, so those that follow from it are dropped.
  void recover() noexcept {
    try {
      executor.queues.wait();
    } catch (const std::exception&) {
    }
    try {
      finish_rollback();
    } catch (const std::exception&) {
    }
  }

  void execute(ffi::ValueSpan inputs, const StateStorage& state) {
    boundary.take_inputs(inputs, state);
    executor.main->run(executor.plan.main.body);
    executor.check_poll();
    boundary.gather_outputs();
  }

  void run_on(std::span<const Ref> refs, ffi::ValueSpan inputs) {
    if (refs.size() != storage.size())
      compiler::fail("the model takes {} refs, but {} were given", storage.size(), refs.size());
    finish_rollback();
    if (log.recording())
      compiler::fail("a session with a checkpoint can run only on its own state");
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
    if (!executor.plan.lowered.state_memory)
      return transact(written, [&] { execute(inputs, lent); });
    if (staging.empty()) staging = make_storage();
    transact(written, [&] {
      for (size_t i = 0; i < refs.size(); ++i)
        staging[i]->assign(lent[i]->contents(), executor.queues);
      execute(inputs, staging);
      for (size_t i = 0; i < refs.size(); ++i) {
        if (model->writes_state(i)) lent[i]->assign(staging[i]->contents(), executor.queues);
      }
    });
  }

  struct Rollback {
    effects::Mark mark;
    bool release;
  };

  // Each of these needs those above it.
  std::shared_ptr<const Model> model;
  Executor executor;
  Boundary boundary;
  StateStorage storage;
  // The caller's refs, those that may change, and copies on a device.
  StateStorage lent, written, staging;
  effects::UndoLog log;
  std::optional<Rollback> unfinished;
};

Session::Session(std::shared_ptr<const Model> model)
    : state_(std::make_unique<State>(std::move(model))) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::shared_ptr<const Model>& Session::model() const { return state_->model; }

void Session::run(ffi::ValueSpan inputs, std::span<ffi::Value> outputs, std::span<const Ref> refs) {
  State& state = *state_;
  const size_t count = state.model->program().outputs.size();
  if (outputs.size() != count)
    compiler::fail("the model has {} outputs, not {}", count, outputs.size());
  if (refs.empty()) {
    state.transact(state.storage, [&] { state.execute(inputs, state.storage); });
  } else {
    state.run_on(refs, inputs);
  }
  state.boundary.give_outputs(outputs);
}

effects::Mark Session::checkpoint() {
  state_->finish_rollback();
  return state_->log.mark();
}

void Session::rollback(effects::Mark mark) {
  state_->finish_rollback();
  if (!state_->log.is_live(mark)) state_->log.rollback(mark);  // Throws, with the reason.
  state_->unfinished = {mark, false};
  state_->finish_rollback();
}

void Session::release(effects::Mark mark) {
  state_->finish_rollback();
  if (state_->log.is_live(mark)) state_->log.release(mark);
}

Session Session::fork() {
  state_->finish_rollback();
  Session twin(state_->model);
  State& copy = *twin.state_;
  copy.executor.budget->limit = state_->executor.budget->limit;
  for (size_t i = 0; i < copy.storage.size(); ++i) {
    if (state_->storage[i]->has_started())
      copy.storage[i]->assign(state_->storage[i]->contents(), copy.executor.queues);
  }
  copy.executor.queues.wait();
  return twin;
}

void Session::reset() { set_state(std::vector<ffi::Tensor>(state_->storage.size())); }

std::vector<ffi::Tensor> Session::state() {
  State& state = *state_;
  std::vector<ffi::Tensor> copies;
  state.transact(state.storage, [&] {
    state.boundary.start_fixed_state(state.storage);
    // Or a full session could not be saved.
    const compiler::Scoped unlimited(state.executor.budget->limit, SIZE_MAX);
    for (const auto& each : state.storage) {
      copies.push_back(each->has_started() ? copy_out(each->contents(), state.executor.queues)
                                           : ffi::Tensor());
    }
  });
  return copies;
}

void Session::set_state(std::span<const ffi::Tensor> tensors) {
  State& state = *state_;
  if (tensors.size() != state.storage.size()) {
    compiler::fail("the model has {} tensors of state, not {}", state.storage.size(),
                   tensors.size());
  }
  state.transact(state.storage, [&] {
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] ? copy_in(*state.storage[i], tensors[i], state.executor.queues)
                 : state.storage[i]->clear();
    }
    state.boundary.check_state(state.storage);
  });
}

void Session::set_poll(std::function<void()> poll) {
  for (Launch& launch : state_->executor.launches) launch.set_stop_check(poll);
  state_->executor.poll = std::move(poll);
}

void Session::set_memory_budget(size_t bytes) { state_->executor.budget->limit = bytes; }

RunProfile Session::profile(ffi::ValueSpan inputs) {
  State& state = *state_;
  std::vector<ffi::Value> outputs(state.model->program().outputs.size());
  const effects::Mark before = checkpoint();
  Profiler profiler(state.executor);
  try {
    run(inputs, outputs);
  } catch (...) {
    release(before);
    throw;
  }
  state.unfinished = {.mark = before, .release = true};
  state.finish_rollback();
  return profiler.take();
}

MemoryReport Session::memory() const {
  MemoryReport report = state_->executor.memory();
  for (const auto& each : state_->storage) report.state += each->bytes();
  report.log = state_->log.bytes_held();
  return report;
}

}  // namespace tenon::runtime
