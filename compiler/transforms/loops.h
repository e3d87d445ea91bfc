// One view of `while` and `scan`, for transforms that add to what a loop carries.
#pragma once

#include "compiler/passes/rewriter.h"

namespace tenon::compiler {

template <class List>
struct LoopParts {
  List predicate;  // One value for the operands and yields of a `while`, else none.
  List carried;
  List slices;  // For a scan: its sequences or stacked results outside, their slices inside.
};
using LoopIds = LoopParts<ValueIds>;
using LoopValues = LoopParts<Values>;

struct Loop {
  explicit Loop(const Node& node);

  const Node& node;
  LoopIds operands, parameters, yields, results;
};

bool is_loop(const Node& node);

LoopValues values_of(Rewriter& rewriter, const LoopIds& ids);

// Replays the body. Values beyond its own parameters are ignored.
LoopValues replay_body(Rewriter& rewriter, const Loop& loop, const LoopValues& parameters);

// A loop of the same kind, length and direction, over other values.
LoopValues rebuild(Rewriter& rewriter, const Loop& loop, const LoopValues& operands,
                   const std::function<LoopValues(const LoopValues&)>& body);

// The results that stand for the loop's own, without those that were added after them.
Values own_results(const Loop& loop, const LoopValues& results);

template <class List>
List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tenon::compiler
