// Relations between sizes: proved, refuted, or left for the run to check.
#include <algorithm>

#include "compiler/ir/builder_state.h"

namespace tenon::compiler {
namespace {

// Whether the relation is proved to hold, or proved not to.
std::optional<bool> decide(const Dim& left, Relation relation, const Dim& right) {
  if (relation == Relation::kLessEqual) {
    if (proves_less_equal(left, right)) return true;
    if (proves_less_equal(right, left) && proves_different(left, right)) return false;
    return std::nullopt;
  }
  const bool stretches = relation == Relation::kBroadcasts;
  if (proves_equal(left, right) || (stretches && left == 1)) return true;
  if (proves_different(left, right) && (!stretches || proves_different(left, 1))) return false;
  return std::nullopt;
}

}  // namespace

std::string describe_relation(std::string_view left, Relation relation, std::string_view right) {
  if (relation == Relation::kEqual) return fmt::format("{} and {} must be equal", left, right);
  if (relation == Relation::kLessEqual) return fmt::format("{} must be at most {}", left, right);
  return fmt::format("{} must be 1 or {}", left, right);
}

void Builder::require(const Dim& left, Relation relation, const Dim& right, std::string_view what) {
  const std::optional<bool> holds = decide(left, relation, right);
  if (holds == true) return;
  const Application* call = state_->current;
  const bool nested = call && &call->op != &kRequire;
  std::string message(what);
  if (nested) message = fmt::format("{}: {}", place_of(call->op.name(), state_->label), what);
  if (!call && !state_->label.empty()) message = fmt::format("\"{}\": {}", state_->label, what);
  if (holds == false) {
    fail("{}; {}", nested ? what : message, describe_relation(left.str(), relation, right.str()));
  }

  Node node{&kRequire, {}, {{"left", left}, {"relation", Dim(int(relation))}, {"right", right}}};
  const size_t hash = hash_of(node);
  const auto repeats = [&](const State::Scope& scope) {
    const auto range = scope.requirements.equal_range(hash);
    return std::any_of(range.first, range.second,
                       [&](const auto& entry) { return entry.second == node.attributes; });
  };
  if (state_->any_scope(repeats)) return;
  state_->scopes.back().requirements.emplace(hash, node.attributes);
  node.attributes.push_back({"message", std::move(message)});
  emit(std::move(node), {});
}

}  // namespace tenon::compiler
