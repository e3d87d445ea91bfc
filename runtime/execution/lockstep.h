// Runs one plan for several sessions, a step at a time, so that they can share calls of regions.
// Where they take different branches, or different numbers of turns, they part and then meet again.
#pragma once

#include "runtime/execution/merged_call.h"
#include "runtime/execution/reports.h"

namespace tenon::runtime {

// The members' main frames must have their parameters.
void run_in_lockstep(std::vector<Member> members, BatchProgress& progress);

}  // namespace tenon::runtime
