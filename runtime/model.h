// A program, placed on backends and compiled once for every shape.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/passes/state_axes.h"
#include "runtime/host/channel.h"
#include "runtime/planning/region_report.h"
#include "runtime/planning/state_report.h"
#include "runtime/planning/state_use.h"
#include "tenon/ffi/tensor.h"

namespace tenon::runtime {

struct ExecutionPlan;
class RunnerPool;

// Threads may share it. Failures are compiler::Error or ffi::Error.
class Model {
 public:
  Model(compiler::Program program, const compiler::Environment& environment, Backends backends,
        StateUse use = StateUse::kSessions);
  ~Model();

  // As it was given.
  const compiler::Program& program() const { return program_; }
  // As it runs: composites that nobody claimed are decomposed, and writes to refs are stores.
  const compiler::Program& lowered() const;
  // A node of `lowered` that is in no region is run by the host, or is only a view.
  const std::vector<RegionReport>& regions() const;
  const Backends& backends() const { return backends_; }
  const Channels& device_channels() const { return device_channels_; }
  // Of backends that failed to compile what they had claimed.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The positions of the state in `program().inputs`.
  const std::vector<size_t>& state() const { return state_; }
  // Whether a run may change this one of them.
  bool writes_state(size_t index) const { return is_written_[index]; }

  // These three have an entry for each of them.
  const std::shared_ptr<const std::vector<std::string>>& state_names() const {
    return state_names_;
  }
  const std::vector<compiler::StateAxes>& state_axes() const;
  std::vector<StateReport> state_reports() const;
  StateUse state_use() const { return use_; }
  // Throws unless a tensor has the dtype, the rank and the fixed sizes of this one of them.
  void require_fits_state(size_t index, ffi::TensorView given) const;

  // By all of its sessions and their logs.
  int64_t pages_in_use() const;
  // Frees the working memory and the pages that nobody is using.
  void trim() const;

  const ExecutionPlan& plan() const { return *plan_; }
  RunnerPool& runners() const { return *runners_; }
  // If not, a session keeps the runner that it first takes, whose memory belongs to its queues.
  bool shares_runners() const { return shares_runners_; }

 private:
  compiler::Program program_;
  Backends backends_;
  Channels device_channels_;
  StateUse use_;
  std::vector<std::string> warnings_;
  std::vector<size_t> state_;
  std::vector<bool> is_written_;
  std::shared_ptr<const std::vector<std::string>> state_names_;
  std::unique_ptr<const ExecutionPlan> plan_;
  std::unique_ptr<RunnerPool> runners_;
  bool shares_runners_ = false;
};

}  // namespace tenon::runtime
