// A program, placed on backends and compiled once for every shape.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "runtime/host/backend.h"
#include "runtime/planning/region_report.h"

namespace tenon::runtime {

struct ExecutionPlan;

// Immutable, so threads may share it. Failures are compiler::Error or ffi::Error.
class Model {
 public:
  Model(compiler::Program program, const compiler::Environment& environment, Backends backends);
  ~Model();

  // As it was given.
  const compiler::Program& program() const { return program_; }
  // As it runs: composites that nobody claimed are decomposed, and writes to refs are stores.
  const compiler::Program& lowered() const;
  // A node of `lowered` that is in no region is run by the host, or is only a view.
  const std::vector<RegionReport>& regions() const;
  const Backends& backends() const { return backends_; }

  // The positions of the state in `program().inputs`.
  const std::vector<size_t>& state() const { return state_; }
  // Whether a run may change this one of them.
  bool writes_state(size_t index) const { return is_written_[index]; }

  const ExecutionPlan& plan() const { return *plan_; }

 private:
  compiler::Program program_;
  Backends backends_;
  std::vector<size_t> state_;
  std::vector<bool> is_written_;
  std::unique_ptr<const ExecutionPlan> plan_;
};

}  // namespace tenon::runtime
