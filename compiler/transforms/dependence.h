// Which values of a region depend on some of its parameters.
#pragma once

#include <unordered_set>

#include "compiler/ir/builder.h"

namespace tenon::compiler {

class Dependence {
 public:
  // Whether a result of a node is dependent, given whether anything that the node uses is. It is
  // not asked about branches and loops, which are followed through.
  using Rule = std::function<bool(const Node&, ValueId result, bool uses_dependent)>;

  Dependence(const Block& block, const ValueIds& sources, Rule rule);
  // What can have a tangent if the sources do.
  static Dependence of_tangents(const Builder& builder, const Block& block,
                                const ValueIds& sources);

  bool operator()(ValueId id) const { return dependent_.contains(id); }
  bool any(const ValueIds& ids) const;
  ValueIds among(ValueIds ids) const;

 private:
  void visit(const Block& block);
  void visit_loop(const Node& node);
  // Returns whether that marked anything new.
  bool pass(const ValueIds& from, const ValueIds& to);

  Rule rule_;
  std::unordered_set<ValueId> dependent_;
};

}  // namespace tenon::compiler
