#pragma once

#include <mutex>

#include "runtime/session.h"
#include "sdk/src/watch.h"
#include "sdk/tracing/trace.h"

namespace tenon::internal {

// A recording, ready to run. Threads may share it.
class Compiled {
 public:
  // A tensor or a number; or, if `ref` is set, that.
  struct Argument {
    ffi::ValueView value;
    const Ref* ref = nullptr;
  };

  // An eager operation is one of hundreds that the user cannot see, so it keeps little memory.
  enum class Use { kRepeated, kEager };

  Compiled(const Pipeline& pipeline, Recording recording, Use use = Use::kRepeated);

  // Whether the recording holds for these arguments.
  bool accepts(std::span<const Argument> arguments) const;
  std::vector<Value> run(std::span<const Argument> arguments) const;

 private:
  // A size of a slot: a constant, a symbol by its index, or neither for one that may grow.
  struct Extent {
    std::optional<int64_t> constant;
    int symbol = -1;
  };
  struct Runner {
    Runner(std::shared_ptr<const runtime::Model> model, double timeout)
        : session(std::move(model)), watch(timeout) {}

    runtime::Session session;
    Watch watch;
    std::vector<TenonValue> inputs;
    std::vector<runtime::Ref> refs;
    std::vector<Turns::Turn> turns;
    std::vector<DLTensor> scalars;
    std::vector<TenonPayload> numbers;
  };

  bool fits(size_t slot, const Argument& argument, std::span<int64_t> symbols) const;
  std::unique_ptr<Runner> take_runner() const;

  std::vector<Slot> slots_;
  std::vector<std::vector<Extent>> extents_;
  std::vector<std::string> symbols_;
  abstract::DimEvaluator looked_at_;
  std::vector<int64_t> seen_;
  std::shared_ptr<const runtime::Model> model_;
  double timeout_;
  size_t memory_budget_;
  bool keeps_outputs_on_device_;
  Use use_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace tenon::internal
