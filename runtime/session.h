// The state of a model.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/execution/reports.h"
#include "runtime/host/region_call.h"
#include "runtime/model.h"
#include "runtime/state/ref.h"
#include "tenon/effects/undo_log.h"
#include "tenon/ffi/value.h"

namespace tenon::runtime {

class Session;

// One session's part in a batch, as for Session::run.
struct BatchItem {
  Session* session;
  ffi::ValueSpan inputs;
  std::span<ffi::Value> outputs;
};

// Every call that changes the state does so wholly or not at all, and can be rolled back. Calls
// must not overlap, except those of `fork`. Failures are compiler::Error, ffi::Error,
// abstract::Error or effects::Error.
class Session {
 public:
  explicit Session(std::shared_ptr<const Model> model);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const std::shared_ptr<const Model>& model() const;
  const std::vector<std::string>& state_names() const;

  // For models compiled as StateUse::kHandedOn. The session cannot run until it has been handed on,
  // which keeps its checkpoints, and its state by name.
  static Session without_model(std::vector<std::string> state_names);
  void hand_on(std::shared_ptr<const Model> next);

  // `inputs` has one value for each of the inputs that are not state: a tensor on the host or on
  // one of the model's devices, with any strides and exactly the declared dtype, an array for a
  // list, or none for an absent optional or to use the fallback. They are only borrowed. `outputs`
  // has room for each output; those alias nothing. `refs`, if given, has one for each of
  // Model::state, and stands in for the session's own state.
  void run(ffi::ValueSpan inputs, std::span<ffi::Value> outputs, std::span<const Ref> refs = {});

  // Runs each of several different sessions, or none of them. Those of one model share their calls
  // of regions where they can. After a failure, the active item is the one at fault.
  static void run_batch(std::span<const BatchItem> items, BatchProgress& progress);

  effects::Mark checkpoint();
  // The mark stays live, and later ones go stale.
  void rollback(effects::Mark mark);
  // Frees the part of the log that no other mark needs. A mark that is not live is ignored.
  void release(effects::Mark mark);

  // A session with the same state, which the two share where they can, and no checkpoints.
  Session fork();
  void reset();

  // Copies, one for each of Model::state. A null tensor is state that has not started, because its
  // sizes come from the first run.
  std::vector<ffi::Tensor> state();
  // Throws if a dtype, a rank or a size does not fit the model.
  enum class Absent { kReset, kKept };  // What becomes of state whose tensor is null.
  void set_state(std::span<const ffi::Tensor> state, Absent absent = Absent::kReset);
  // Cuts all state that grows to its first positions.
  void truncate(int64_t length);
  // Makes row i of all state that has a batch what row rows[i] was.
  void select(std::span<const int64_t> rows);

  // Frees what this session and its model keep only to spare later runs an allocation.
  void trim();

  // Called before each region and each turn of a loop, whenever a region asks, and at the end. It
  // stops the run by throwing.
  void set_poll(std::function<void()> poll);

  void watch_regions(RegionWatcher watcher);

  // A call that would take the session past this many bytes fails instead. They cover all that it
  // allocates, outputs too until they are released, but not the model's weights. A fork inherits
  // it.
  void set_memory_budget(size_t bytes);
  // Counts memory that the caller allocates for a run, while the result lives. It throws if the
  // budget has no room.
  std::shared_ptr<void> spend(size_t bytes);

  // If the model has a device that can hand out tensors, outputs lie there. A fork inherits it.
  void keep_outputs_on_device();

  // Runs as `run` does, times each step, and then undoes the run. The first run at any shapes also
  // allocates, so its times are not typical.
  RunProfile profile(ffi::ValueSpan inputs);
  MemoryReport memory() const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace tenon::runtime
