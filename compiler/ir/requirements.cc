// Relations between sizes: proved, refuted, or left for the run to check.
#include "compiler/ir/builder_state.h"

namespace tenon::compiler {

void Builder::require(const Dim& left, Relation relation, const Dim& right, std::string_view what) {
  if (left == right && !left.is_unknown()) return;  // Most are, and need no message.
  const Application* call = state_->current;
  const bool nested = call && &call->op != &kRequire;
  std::string message(what);
  if (nested) message = fmt::format("{}: {}", place_of(call->op.name(), state_->label), what);
  if (!call && !state_->label.empty()) message = fmt::format("\"{}\": {}", state_->label, what);

  using Verdict = abstract::Constraints::Verdict;
  const Verdict verdict =
      state_->scopes.back().constraints.try_require(left, relation, right, message);
  if (verdict.kind == Verdict::kProved || verdict.kind == Verdict::kRepeated) return;
  // A region may never run at the sizes that the rest of the program needs.
  if (verdict.kind == Verdict::kRefuted || (verdict.kind == Verdict::kClashes && !is_in_region())) {
    fail("{}; {}", nested ? what : message, verdict.explanation);
  }
  Node node{&kRequire, {}, {{"left", left}, {"relation", Dim(int(relation))}, {"right", right}}};
  node.attributes.push_back({"message", std::move(message)});
  emit(std::move(node), {});
}

}  // namespace tenon::compiler
