// What a Builder knows while it works.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// The operations that the builder applies itself.
extern const Operation kSizes, kRequire, kNameSize;

// Equal for nodes that may be equal: the newest operand, and a hash. In that order, a long program
// looks for repeats among its latest nodes, which are still in the processor's cache.
using NodeKey = std::pair<ValueId, size_t>;
NodeKey key_of(const Node& node);
// Such as `matmul "/head/MatMul"`.
std::string place_of(std::string_view op, const std::string& label);

struct Builder::State {
  // A block that is being built.
  struct Scope {
    int serial = 0;
    bool isolated = false;
    Block block;
    std::deque<Node> nodes;  // A deque, so that producers stay where they are.
    std::multimap<NodeKey, const Node*> pure_nodes;
    abstract::Constraints constraints;  // With those of the scopes that it can see.
  };

  struct Entry {
    ValueInfo info;
    int scope = 0;
    const Node* producer = nullptr;
    bool frozen = false;
    KnownElements presumed;
  };

  Environment environment;
  std::deque<Entry> values;
  std::deque<Scope> scopes;
  int scope_count = 0;
  std::unordered_map<std::string, int> symbol_scopes;
  int symbol_count = 0;
  std::unordered_set<std::string> reserved_symbols;
  std::unordered_map<Dim, ValueId> size_names;           // The results of kNameSize, by its value.
  std::vector<std::pair<std::string, Dim>> named_sizes;  // Each before those that use it.
  std::unordered_map<std::string, ValueId> small_constants;
  size_t given_bytes = 0, folded_bytes = 0;  // Of constants, which all live until `finish`.
  std::vector<Function> functions;
  std::vector<Input> inputs;
  std::string label;
  const Application* current = nullptr;  // For the messages of requirements.

  // Calls `visit` on the scopes that the innermost one can see, until it returns true.
  template <class Visit>
  bool any_scope(Visit visit) const {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (visit(*scope)) return true;
      if (scope->isolated) break;
    }
    return false;
  }
  bool is_visible(int serial) const {
    return any_scope([&](const Scope& scope) { return scope.serial == serial; });
  }

  // Throws unless the value belongs to `builder` and may be used here.
  void check_usable(const Builder& builder, const Value& value) const;
  // Makes a value of the innermost scope. Symbols that it brings into scope are added to `binds`.
  Value define(Builder& builder, const Type& type, std::vector<std::string>& binds);
  // An i64 scalar whose element is `size`, as a symbol if it is large.
  Value name_size(Builder& builder, const Dim& size);
};

}  // namespace tenon::compiler
