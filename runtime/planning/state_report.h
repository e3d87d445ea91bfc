// What each run costs each piece of a model's state.
#pragma once

#include <string>
#include <vector>

namespace tenon::runtime {

struct ExecutionPlan;

struct StateReport {
  bool is_paged = false;
  std::vector<std::string> in_place;  // What runs do to it where it lies, such as "appended to".
  std::vector<std::string> copies;    // Why runs copy all of it. Empty if they do not.
};

// One for each ref among the program's parameters.
std::vector<StateReport> report_state(const ExecutionPlan& plan);

}  // namespace tenon::runtime
