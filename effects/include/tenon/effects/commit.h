// Changing several objects together, so that all change or none does.
//
//   Commit commit;
//   commit.add(set_restorer(globals, "a", [&] { return *globals.get("b"); }));
//   commit.add(set_restorer(globals, "b", [&] { return *globals.get("a"); }));
//   commit.run();  // Swaps them: every value is gathered before any is stored.
#pragma once

#include <memory>
#include <vector>

#include "tenon/effects/undo_log.h"

namespace tenon::effects {

// Brings one object to its new state. restorers.h has those for dicts, lists, globals and
// attributes; derive from this for any other.
class Restorer {
 public:
  virtual ~Restorer() = default;

  // The first phase: works out the new values, and changes nothing.
  virtual void gather() = 0;

  // The second phase: stores them in place, and tells `undo` how to take back each step.
  virtual void store(UndoLog& undo) = 0;
};

class Commit {
 public:
  void add(std::unique_ptr<Restorer> restorer);

  // Gathers with every restorer, then stores with each, in the order added. If one throws, what was
  // stored is taken back and the exception passes on. If taking back fails too, throws Error.
  // A commit can be run again, and gathers afresh each time.
  void run();

 private:
  std::vector<std::unique_ptr<Restorer>> restorers_;
};

}  // namespace tenon::effects
