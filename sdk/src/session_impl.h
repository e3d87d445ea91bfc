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
  explicit SessionImpl(Model given);

  void attach(runtime::Session session);
  // Throws for a model that is compiled only when its inputs are seen.
  runtime::Session& fixed();
  void run(ffi::ValueSpan inputs, std::span<Value> outputs);
  runtime::RunProfile profile(const Inputs& inputs);

  Model model;
  const Turns turns{"session"};  // One is needed for `running`, once the session is handed out.
  Watch watch;
  std::optional<runtime::Session> running;  // Empty until such a model has run.
  std::shared_ptr<DroppedMarks> dropped = std::make_shared<DroppedMarks>();

 private:
  void release_dropped();
  void specialise(ffi::ValueSpan inputs);
};

}  // namespace tenon::internal
