// What a program shows of the sizes of its inputs, inside its branches and loops too.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/builder.h"

namespace tenon::compiler {

class SizeEvidence {
 public:
  // Whether a size is one that the question may be answered with.
  using IsGiven = std::function<bool(const Dim&)>;

  explicit SizeEvidence(const Program& program);

  // What a size may be, by the branches that are taken and after no or one turn of each loop.
  Shape alternatives(const Dim& size) const;

  // Whether something of another length is concatenated with an axis of this length.
  bool is_extended(const Dim& length) const { return extended_.contains(length); }

  // Whether a gather picks positions of this axis of a value.
  bool is_gathered(ValueId id, int64_t axis) const { return gathered_.contains({id, axis}); }

  // A given size that a symbol has to match, by the checks that every run makes.
  std::optional<Dim> match_in_main(const Dim& symbol, const IsGiven& is_given) const;
  // The same by any check, in whatever branch or loop.
  std::optional<Dim> match_anywhere(const Dim& symbol, const IsGiven& is_given) const;

 private:
  // Each requirement that is not an inequality links its two sides.
  struct Link {
    Dim other;
    bool is_equality;
    bool is_in_main;
  };

  void visit(const Block& block, bool is_main);
  void visit_loop(const Node& node);
  void note_requirement(const Node& node, bool is_main);
  void note_concatenation(const Node& node);
  // The sizes of `to` that are among `binds` may be those of `from`.
  void note_flow(ValueId from, ValueId to, const std::vector<std::string>& binds);
  void note_alternatives(const std::string& symbol, const Dim& size);

  // The given sizes that a symbol is linked to, directly or through sizes that are not given.
  Shape linked(const Dim& symbol, const IsGiven& is_given, bool (*follows)(const Link&)) const;
  std::optional<Dim> solve(const Dim& symbol, const IsGiven& is_given) const;

  const Program& program_;
  std::map<std::string, Shape> alternatives_;  // Of symbols that branches and loops bind.
  std::unordered_map<Dim, std::vector<Link>> links_;
  Shape zeros_;  // The differences between sizes that must be equal.
  std::unordered_set<Dim> extended_;
  std::set<std::pair<ValueId, int64_t>> gathered_;
  std::unordered_map<ValueId, ValueId> sliced_from_;
};

}  // namespace tenon::compiler
