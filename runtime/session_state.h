// What lies behind a Session.
#pragma once

#include <mutex>

#include "runtime/execution/runners.h"
#include "runtime/session.h"

namespace tenon::runtime {

struct Session::State {
  // While this lives, `runner` is set, and no other session uses the model's devices.
  class Lease {
   public:
    explicit Lease(State& state, const std::function<void()>& poll = {});
    Lease(Lease&& other) noexcept
        : devices_(std::move(other.devices_)), state_(std::exchange(other.state_, nullptr)) {}
    ~Lease();

   private:
    ChannelLock devices_;
    State* state_;
  };

  struct Rollback {
    effects::Mark mark;
    bool release;
  };

  // It has no storage yet. The model may be null.
  explicit State(std::shared_ptr<const Model> given);

  ChannelLock lock_devices(const std::function<void()>& poll = {}) const;

  // A change is opened, and then committed or aborted.
  void open(const StateStorage& changed);
  void commit();
  void abort() noexcept;

  template <class Change>
  void transact(const StateStorage& changed, Change change) {
    const ChannelLock devices = lock_devices();
    open(changed);
    try {
      change();
      queues.wait();
    } catch (...) {
      abort();
      throw;
    }
    commit();
  }

  // A change that is no run, after which the state must still fit the model.
  void edit(const std::function<void()>& change);

  // A device can fail a rollback too. It is then finished before anything else is done.
  void finish_rollback();

  void execute(ffi::ValueSpan inputs, const StateStorage& state) const;
  // Runs, and then undoes the run.
  void rehearse(ffi::ValueSpan inputs);
  void run_on(std::span<const Ref> refs, ffi::ValueSpan inputs);
  void require_room_for_outputs(size_t count) const;

  // Each of these needs those above it.
  std::shared_ptr<const Model> model;
  const std::shared_ptr<Budget> budget = std::make_shared<Budget>();
  Queues queues;
  std::function<void()> poll;
  RegionWatcher watcher;
  bool keeps_outputs_on_device = false;
  std::unique_ptr<Runner> runner;
  StateStorage storage;
  // The caller's refs, those that may change, and copies on a device.
  StateStorage lent, written, staging;
  // State that an earlier model had and this one lacks. The log may still change it.
  StateStorage left_behind;
  effects::UndoLog log;

  std::shared_ptr<const std::vector<std::string>> names;  // One for each of `storage`.
  std::optional<effects::Mark> opened;
  std::optional<Rollback> unfinished;
  std::mutex forking;  // Forks may overlap, and one of them may have a rollback to finish.
};

}  // namespace tenon::runtime
