// Every pass is a small interpreter that replays a program into a new builder, and steps in for
// the nodes that it cares about. What it builds is inferred, folded and shared anew.
#pragma once

#include <map>
#include <unordered_map>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

class Rewriter {
 public:
  // Gives the results that stand for a node's, or nothing to have the node copied.
  using Rule = std::function<std::optional<Values>(Rewriter&, const Node&)>;

  Rewriter(Builder& builder, const Program& source, Rule rule = {});
  // For regions that `builder` itself made. What they use from outside stands for itself.
  explicit Rewriter(Builder& builder, Rule rule = {});
  // One with another rule, in which these values and all symbols stand for what they do here.
  Rewriter fork(const ValueIds& ids, Rule rule = {});

  Builder& builder() const { return builder_; }
  const Program& source() const { return *source_; }
  const ValueInfo& info(ValueId id) const;  // Of a value of the source.

  // What stands, in the new program, for parts of the source.
  Value value(ValueId id);
  Values values(const ValueIds& ids);
  Dim dim(const Dim& dim) const;
  Type type(const Type& type) const;
  Attributes attributes(const Node& node) const;

  // Lets `value` stand for a value of the source, and its sizes for those of `binds` in its type.
  // Shapes are matched from the right.
  void map(ValueId id, Value value, const std::vector<std::string>& binds = {});
  void map_symbol(const std::string& name, Dim value) { symbols_[name] = std::move(value); }

  // Declares the source's inputs, unchanged.
  Values copy_inputs();
  // Replays a block on these arguments, and returns its results.
  Values replay(const Block& block, const Values& arguments);
  // The same for a block whose parameters and symbols are already mapped.
  Values replay(const Block& block);
  Values copy(const Node& node);
  // A composite's decomposition.
  Values decompose(const Node& node);

 private:
  int function(int index);

  Builder& builder_;
  const Program* source_ = nullptr;
  Rule rule_;
  std::unordered_map<ValueId, Value> values_;
  std::map<std::string, Dim> symbols_;
  std::map<int, int> functions_;
};

// The program with the same inputs and outputs, and with `rule` applied to each node.
Program rewrite(const Program& program, const Environment& environment, Rewriter::Rule rule);

// Calls a whole program inside the one being built, after requiring that the arguments fit.
Values inline_program(Builder& builder, const Program& program, const Values& arguments);

}  // namespace tenon::compiler
