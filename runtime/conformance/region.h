// Nodes that a backend has claimed and compiled together, and one checked call of them.
#pragma once

#include "runtime/conformance/guarded.h"
#include "runtime/conformance/oracle.h"

namespace tenon::conformance {

struct Region {
  const Program* program;
  std::vector<const Node*> nodes;
  ValueIds inputs = {};
  ValueIds outputs = {};
  Shape symbols = {};
  std::vector<bool> strided = {};  // For each input, as is `written`.
  std::vector<bool> written = {};
  runtime::Kernel kernel = {};
  const TenonThreads* threads = nullptr;
};

struct Call {
  Sizes sizes;
  std::vector<Layout> layouts = {};  // For each input.
  std::vector<Constant> inputs = {};
  bool fenced = false;
  // The outputs and the written inputs. Empty for a custom operation, and when an error is due.
  Estimates expected = {};
  std::string due_error = {};
};

// Returns the outputs and the written inputs. Throws a Fault.
Estimates run_checked(const Region& region, const Call& call, runtime::Queue& queue,
                      const Oracle& oracle);

// Indented lines from which a reader can reproduce the region, or the call.
std::string describe(const Region& region);
std::string describe(const Region& region, const Call& call, const Oracle& oracle);

}  // namespace tenon::conformance
