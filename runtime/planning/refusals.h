// What backends have claimed and then failed to compile, so that it is offered to the next.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/ir/operation.h"

namespace tenon::runtime {

// Nodes are known by their operation, label and operands' dtypes, which lowering again keeps.
class Refusals {
 public:
  // Of one region. A backend that fails in three attempts is offered nothing more.
  void add(size_t backend, const compiler::Program& program,
           std::span<const compiler::Node* const> nodes, const std::string& reason);
  bool has(size_t backend, const compiler::Program& program, const compiler::Node& node) const;

  // Whether anything was added since the last call, so that the program must be lowered again.
  bool end_attempt();
  // The first reason of each backend that has failed.
  std::map<size_t, std::string> reasons() const;

 private:
  struct Failures {
    std::set<std::string> nodes;
    std::string first_reason;
    int attempts = 0;  // In which it has failed.
    bool is_in_this_attempt = false;
  };

  std::map<size_t, Failures> by_backend_;
};

}  // namespace tenon::runtime
