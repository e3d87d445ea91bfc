#include "runtime/session.h"

#include <algorithm>

#include "compiler/ir/scoped.h"
#include "runtime/boundary.h"

namespace tenon::runtime {

struct Session::State {
  explicit State(std::shared_ptr<const Model> given)
      : model(std::move(given)), machine(*model), boundary(*model, machine), cells(make_cells()) {}

  Cells make_cells() const {
    Cells made(model->state().size());
    for (auto& cell : made) cell = std::make_shared<Cell>(machine.plan.lowered.state_memory);
    return made;
  }

  // A device can fail a rollback too. It is then finished before anything else is done.
  void finish_rollback() {
    if (!unfinished) return;
    log.rollback(unfinished->mark);
    machine.queues.wait();
    if (unfinished->release) log.release(unfinished->mark);
    unfinished.reset();
  }

  template <class Change>
  void transact(const Cells& changed, Change change) {
    finish_rollback();
    const effects::Mark mark = changed.empty() ? effects::Mark() : log.mark();
    for (const auto& cell : changed) cell->begin(&log);
    try {
      change();
      machine.queues.wait();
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
      machine.queues.wait();
    } catch (const std::exception&) {
    }
    try {
      finish_rollback();
    } catch (const std::exception&) {
    }
  }

  void execute(ffi::ValueSpan inputs, const Cells& state) {
    boundary.take_inputs(inputs, state);
    machine.main->run(machine.plan.main.body);
    machine.check_poll();
    boundary.gather_outputs();
  }

  void run_on(std::span<const Ref> refs, ffi::ValueSpan inputs) {
    if (refs.size() != cells.size())
      compiler::fail("the model takes {} refs, but {} were given", cells.size(), refs.size());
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
      lent.push_back(refs[i].cell());
      if (model->writes_state(i)) written.push_back(lent.back());
    }
    if (!machine.plan.lowered.state_memory)
      return transact(written, [&] { execute(inputs, lent); });
    if (staging.empty()) staging = make_cells();
    transact(written, [&] {
      for (size_t i = 0; i < refs.size(); ++i)
        staging[i]->assign(lent[i]->contents(), machine.queues);
      execute(inputs, staging);
      for (size_t i = 0; i < refs.size(); ++i) {
        if (model->writes_state(i)) lent[i]->assign(staging[i]->contents(), machine.queues);
      }
    });
  }

  struct Rollback {
    effects::Mark mark;
    bool release;
  };

  // Each of these needs those above it.
  std::shared_ptr<const Model> model;
  Machine machine;
  Boundary boundary;
  Cells cells;
  // The caller's refs, those that may change, and copies on a device.
  Cells lent, written, staging;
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
    state.transact(state.cells, [&] { state.execute(inputs, state.cells); });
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
  copy.machine.budget->limit = state_->machine.budget->limit;
  for (size_t i = 0; i < copy.cells.size(); ++i) {
    if (state_->cells[i]->has_started())
      copy.cells[i]->assign(state_->cells[i]->contents(), copy.machine.queues);
  }
  copy.machine.queues.wait();
  return twin;
}

void Session::reset() { set_state(std::vector<ffi::Tensor>(state_->cells.size())); }

std::vector<ffi::Tensor> Session::state() {
  State& state = *state_;
  std::vector<ffi::Tensor> copies;
  state.transact(state.cells, [&] {
    state.boundary.start_fixed_state(state.cells);
    // Or a full session could not be saved.
    const compiler::Scoped unlimited(state.machine.budget->limit, SIZE_MAX);
    for (const auto& cell : state.cells) {
      copies.push_back(cell->has_started() ? copy_out(cell->contents(), state.machine.queues)
                                           : ffi::Tensor());
    }
  });
  return copies;
}

void Session::set_state(std::span<const ffi::Tensor> tensors) {
  State& state = *state_;
  if (tensors.size() != state.cells.size()) {
    compiler::fail("the model has {} tensors of state, not {}", state.cells.size(), tensors.size());
  }
  state.transact(state.cells, [&] {
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] ? copy_in(*state.cells[i], tensors[i], state.machine.queues)
                 : state.cells[i]->clear();
    }
    state.boundary.check_state(state.cells);
  });
}

void Session::set_poll(std::function<void()> poll) {
  for (Launch& launch : state_->machine.launches) launch.set_stop_check(poll);
  state_->machine.poll = std::move(poll);
}

void Session::set_memory_budget(size_t bytes) { state_->machine.budget->limit = bytes; }

void Session::set_profiling(bool on) {
  state_->machine.profiling = on;
  if (on) std::ranges::fill(state_->machine.profile, RegionProfile());
}

const std::vector<RegionProfile>& Session::profile() const { return state_->machine.profile; }

MemoryReport Session::memory() const {
  MemoryReport report = state_->machine.memory();
  for (const auto& cell : state_->cells) report.state += cell->bytes();
  report.log = state_->log.bytes_held();
  return report;
}

}  // namespace tenon::runtime
