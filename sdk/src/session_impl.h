#pragma once

#include <mutex>

#include "runtime/session.h"
#include "sdk/src/model_impl.h"
#include "sdk/src/turns.h"
#include "sdk/src/watch.h"

namespace tenon::internal {

// The marks of checkpoints that were destroyed, on any thread, for their session to release.
struct DroppedMarks {
  std::mutex mutex;
  std::vector<effects::Mark> marks;
  std::atomic<bool> any = false;
};

struct CheckpointImpl {
  CheckpointImpl(effects::Mark made, std::weak_ptr<DroppedMarks> list)
      : mark(made), owner(std::move(list)) {}
  ~CheckpointImpl();

  effects::Mark mark;
  std::weak_ptr<DroppedMarks> owner;
};

struct SessionImpl {
  // A run that is about to start, which has the session to itself.
  struct Run {
    ffi::ValueSpan inputs() const { return converted.empty() ? given : ffi::ValueSpan(converted); }

    ffi::ValueSpan given;
    Turns::Turn turn;
    std::shared_ptr<void> expense;
    std::vector<Value> converted;  // Empty if every input already has its port's dtype.
  };

  SessionImpl(Model given, runtime::Session session);

  // For a call that has its turn, and is no run.
  runtime::Session& idle();
  Run begin_run(ffi::ValueSpan inputs);
  void run(ffi::ValueSpan inputs, std::span<Value> outputs);
  runtime::RunProfile profile(const Inputs& inputs);

  Model model;
  const Turns turns{"session"};  // One is needed for `running`, once the session is handed out.
  Watch watch;
  runtime::Session running;  // It has no model until one that is specialised has run.
  std::shared_ptr<DroppedMarks> dropped = std::make_shared<DroppedMarks>();

 private:
  void release_dropped();
};

// The arguments of one session of a batch, by position. They are borrowed.
using ArgumentsOf = std::function<std::vector<TenonValue>(size_t)>;
// The first session's outputs, then the second's, and so on.
std::vector<Value> run_batch_by_position(std::span<Session* const> sessions, size_t input_count,
                                         const ArgumentsOf& arguments_of);

}  // namespace tenon::internal
