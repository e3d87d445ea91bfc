#include "runtime/planning/refusals.h"

#include <utility>

namespace tenon::runtime {
namespace {

constexpr int kMostAttempts = 3;

std::string key_of(const compiler::Program& program, const compiler::Node& node) {
  std::string key(node.op->name());
  for (const compiler::ValueId id : node.operands)
    key.append(" ").append(name(program.tensor(id).dtype()));
  return key + "\n" + node.label;
}

}  // namespace

void Refusals::add(size_t backend, const compiler::Program& program,
                   std::span<const compiler::Node* const> nodes, const std::string& reason) {
  Failures& failures = by_backend_[backend];
  if (failures.nodes.empty()) failures.first_reason = reason;
  for (const compiler::Node* node : nodes) failures.nodes.insert(key_of(program, *node));
  failures.is_in_this_attempt = true;
}

bool Refusals::has(size_t backend, const compiler::Program& program,
                   const compiler::Node& node) const {
  const auto found = by_backend_.find(backend);
  return found != by_backend_.end() && (found->second.attempts >= kMostAttempts ||
                                        found->second.nodes.contains(key_of(program, node)));
}

bool Refusals::end_attempt() {
  bool has_failed = false;
  for (auto& [backend, failures] : by_backend_) {
    if (!std::exchange(failures.is_in_this_attempt, false)) continue;
    ++failures.attempts;
    has_failed = true;
  }
  return has_failed;
}

std::map<size_t, std::string> Refusals::reasons() const {
  std::map<size_t, std::string> all;
  for (const auto& [backend, failures] : by_backend_) all[backend] = failures.first_reason;
  return all;
}

}  // namespace tenon::runtime
