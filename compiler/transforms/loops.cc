#include "compiler/transforms/loops.h"

#include "compiler/ops/control.h"
#include "compiler/ops/table.h"

namespace tenon::compiler {
namespace {

template <class List>
LoopParts<List> split(const List& all, bool has_predicate, size_t carried) {
  const auto first = all.begin() + has_predicate, last = first + carried;
  return {{all.begin(), first}, {first, last}, {last, all.end()}};
}

Values first_of(const LoopValues& values, const LoopIds& ids) {
  return joined<Values>({values.carried.begin(), values.carried.begin() + ids.carried.size()},
                        {values.slices.begin(), values.slices.begin() + ids.slices.size()});
}

}  // namespace

Loop::Loop(const Node& node) : node(node) {
  const bool is_while = node.is(kWhile);
  const size_t carried = is_while ? node.results.size() : node.attributes.integer("carried");
  operands = split(node.operands, is_while, carried);
  parameters = split(node.regions[0].parameters, false, carried);
  yields = split(node.regions[0].results, is_while, carried);
  results = split(node.results, false, carried);
}

bool is_loop(const Node& node) { return node.is(kWhile) || node.is(kScan); }

LoopValues values_of(Rewriter& rewriter, const LoopIds& ids) {
  return {rewriter.values(ids.predicate), rewriter.values(ids.carried),
          rewriter.values(ids.slices)};
}

LoopValues replay_body(Rewriter& rewriter, const Loop& loop, const LoopValues& parameters) {
  rewriter.replay(loop.node.regions[0], first_of(parameters, loop.parameters));
  return values_of(rewriter, loop.yields);
}

LoopValues rebuild(Rewriter& rewriter, const Loop& loop, const LoopValues& operands,
                   const std::function<LoopValues(const LoopValues&)>& body) {
  const size_t carried = operands.carried.size();
  const auto flat_body = [&](const Values& parameters) {
    const LoopValues yields = body(split(parameters, false, carried));
    return joined(joined(yields.predicate, yields.carried), yields.slices);
  };
  if (loop.node.is(kWhile))
    return {{}, while_loop(operands.predicate[0], operands.carried, flat_body)};
  const Attributes& given = loop.node.attributes;
  return split(scan(rewriter.builder(), rewriter.dim(given.dim("length")), operands.carried,
                    operands.slices, given.integer("reverse"), flat_body),
               false, carried);
}

Values own_results(const Loop& loop, const LoopValues& results) {
  return first_of(results, loop.results);
}

}  // namespace tenon::compiler
