#include "runtime/session.h"

#include <algorithm>
#include <atomic>

#include "runtime/boundary.h"

namespace tenon::runtime {
namespace {

void assign_tensor(Cell& cell, ffi::TensorView contents, Queues& queues) {
  std::vector<ffi::Tensor> copies;
  Datum borrowed;
  borrow(borrowed, contents, copies);
  cell.assign(borrowed, queues);
}

}  // namespace

Ref::Ref(ffi::TensorView initial) : cell_(std::make_shared<Cell>(nullptr)) { write(initial); }

compiler::DType Ref::dtype() const { return cell_->contents().dtype(); }
std::span<const int64_t> Ref::shape() const { return cell_->contents().shape(); }

ffi::Tensor Ref::read() const {
  Queues host({});
  return copy_out(cell_->contents(), host);
}

void Ref::write(ffi::TensorView contents) const {
  Queues host({});
  cell_->begin(nullptr);
  assign_tensor(*cell_, contents, host);
}

struct Session::State {
  // Has the session to itself for one call.
  class Turn {
   public:
    explicit Turn(State& state) : busy_(state.busy) {
      if (busy_.exchange(true, std::memory_order_acquire)) {
        compiler::fail(
            "the session is already in use by another call\n  give each thread a session of its "
            "own");
      }
    }
    ~Turn() { busy_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& busy_;
  };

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

  void execute(ffi::ValueSpan inputs, std::span<ffi::Value> outputs, const Cells& state) {
    boundary.take_inputs(inputs, state);
    machine.main->run(machine.plan.main.body);
    boundary.give_outputs(outputs);
  }

  void run_on(std::span<const Ref> refs, ffi::ValueSpan inputs, std::span<ffi::Value> outputs) {
    if (refs.size() != cells.size())
      compiler::fail("the model takes {} refs, but {} were given", cells.size(), refs.size());
    finish_rollback();
    if (log.recording())
      compiler::fail("a session with a checkpoint can run only on its own state");
    if (!written) {
      const effects::EffectSet effects = effects_of(model->program());
      written.emplace();
      for (const size_t input : model->state()) written->push_back(effects.on(input).mutates());
    }
    lent.clear();
    for (size_t i = 0; i < refs.size(); ++i) {
      if ((*written)[i] && std::ranges::count(refs, refs[i]) > 1) {
        compiler::fail(
            "a ref is passed twice to a function that writes it\n  pass it once, or pass a copy");
      }
      lent.push_back(refs[i].cell());
    }
    if (!machine.plan.lowered.state_memory)
      return transact(lent, [&] { execute(inputs, outputs, lent); });
    if (staging.empty()) staging = make_cells();
    transact(lent, [&] {
      for (size_t i = 0; i < refs.size(); ++i)
        staging[i]->assign(lent[i]->contents(), machine.queues);
      execute(inputs, outputs, staging);
      for (size_t i = 0; i < refs.size(); ++i) {
        if ((*written)[i]) lent[i]->assign(staging[i]->contents(), machine.queues);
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
  Cells lent, staging;  // The caller's refs, and their copies on a device.
  effects::UndoLog log;
  std::optional<Rollback> unfinished;
  std::optional<std::vector<bool>> written;  // For each ref, whether the program may change it.
  std::atomic<bool> busy = false;
};

Session::Session(std::shared_ptr<const Model> model)
    : state_(std::make_unique<State>(std::move(model))) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::shared_ptr<const Model>& Session::model() const { return state_->model; }

void Session::run(ffi::ValueSpan inputs, std::span<ffi::Value> outputs, std::span<const Ref> refs) {
  State& state = *state_;
  const State::Turn turn(state);
  if (!refs.empty()) return state.run_on(refs, inputs, outputs);
  state.transact(state.cells, [&] { state.execute(inputs, outputs, state.cells); });
}

effects::Mark Session::checkpoint() {
  const State::Turn turn(*state_);
  state_->finish_rollback();
  return state_->log.mark();
}

void Session::rollback(effects::Mark mark) {
  const State::Turn turn(*state_);
  state_->finish_rollback();
  if (!state_->log.is_live(mark)) state_->log.rollback(mark);  // Throws, with the reason.
  state_->unfinished = {mark, false};
  state_->finish_rollback();
}

void Session::release(effects::Mark mark) {
  const State::Turn turn(*state_);
  state_->finish_rollback();
  if (state_->log.is_live(mark)) state_->log.release(mark);
}

Session Session::fork() {
  const State::Turn turn(*state_);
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
  const State::Turn turn(state);
  std::vector<ffi::Tensor> copies;
  state.transact(state.cells, [&] {
    state.boundary.start_fixed_state(state.cells);
    for (const auto& cell : state.cells) {
      copies.push_back(cell->has_started() ? copy_out(cell->contents(), state.machine.queues)
                                           : ffi::Tensor());
    }
  });
  return copies;
}

void Session::set_state(std::span<const ffi::Tensor> tensors) {
  State& state = *state_;
  const State::Turn turn(state);
  if (tensors.size() != state.cells.size()) {
    compiler::fail("the model has {} tensors of state, not {}", state.cells.size(), tensors.size());
  }
  state.transact(state.cells, [&] {
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] ? assign_tensor(*state.cells[i], tensors[i], state.machine.queues)
                 : state.cells[i]->clear();
    }
    state.boundary.check_state(state.cells);
  });
}

void Session::set_poll(std::function<void()> poll) {
  const State::Turn turn(*state_);
  state_->machine.poll = std::move(poll);
}

void Session::set_memory_budget(size_t bytes) {
  const State::Turn turn(*state_);
  state_->machine.budget->limit = bytes;
}

void Session::set_profiling(bool on) {
  const State::Turn turn(*state_);
  state_->machine.profiling = on;
  if (on) std::ranges::fill(state_->machine.profile, RegionProfile());
}

const std::vector<RegionProfile>& Session::profile() const { return state_->machine.profile; }

MemoryReport Session::memory() const {
  const State::Turn turn(*state_);
  MemoryReport report = state_->machine.memory();
  for (const auto& cell : state_->cells) report.state += cell->bytes();
  report.log = state_->log.bytes_held();
  return report;
}

}  // namespace tenon::runtime
