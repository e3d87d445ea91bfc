#include "tenon/effects/commit.h"

#include <exception>
#include <string>

namespace tenon::effects {

void Commit::add(std::unique_ptr<Restorer> restorer) {
  if (!restorer) throw Error("cannot add a null restorer to a commit");
  restorers_.push_back(std::move(restorer));
}

void Commit::run() {
  for (const auto& restorer : restorers_) restorer->gather();
  UndoLog undo;
  const Mark start = undo.mark();
  try {
    for (const auto& restorer : restorers_) restorer->store(undo);
  } catch (...) {
    try {
      undo.rollback(start);
    } catch (const std::exception& error) {
      throw Error("a commit failed and could not be taken back, so some of its changes remain: " +
                  std::string(error.what()));
    }
    throw;
  }
}

}  // namespace tenon::effects
