#include "compiler/transforms/dependence.h"

#include <algorithm>

#include "compiler/ir/captures.h"
#include "compiler/ops/directives.h"
#include "compiler/ops/transform_rules.h"
#include "compiler/transforms/loops.h"

namespace tenon::compiler {
namespace {

bool holds_floats(const Type& type) {
  if (const auto* list = type.get_if<abstract::List>()) return holds_floats(list->element);
  return type.is<Tensor>() && is_floating(type.as<Tensor>().dtype());
}

}  // namespace

Dependence::Dependence(const Block& block, const ValueIds& sources, Rule rule)
    : rule_(std::move(rule)), dependent_(sources.begin(), sources.end()) {
  visit(block);
}

Dependence Dependence::of_tangents(const Builder& builder, const Block& block,
                                   const ValueIds& sources) {
  return {block, sources, [&builder](const Node& node, ValueId result, bool uses_dependent) {
            return uses_dependent && node.op->derivative != zero_derivative &&
                   holds_floats(builder.info(result).type);
          }};
}

bool Dependence::any(const ValueIds& ids) const {
  return std::ranges::any_of(ids, [&](ValueId id) { return (*this)(id); });
}

ValueIds Dependence::among(ValueIds ids) const {
  std::erase_if(ids, [&](ValueId id) { return !(*this)(id); });
  return ids;
}

bool Dependence::pass(const ValueIds& from, const ValueIds& to) {
  bool changed = false;
  for (size_t i = 0; i < from.size(); ++i)
    changed |= (*this)(from[i]) && dependent_.insert(to[i]).second;
  return changed;
}

void Dependence::visit(const Block& block) {
  for (const Node& node : block.nodes) {
    if (is_loop(node)) {
      visit_loop(node);
    } else if (node.is(kCond)) {
      for (const Block& branch : node.regions) {
        visit(branch);
        pass(branch.results, node.results);
      }
      if (any(node.operands)) dependent_.insert(node.results.begin(), node.results.end());
    } else {
      bool uses_dependent = any(node.regions.empty() ? node.operands : captures(node));
      const auto mark = [&](const ValueIds& ids) {
        bool changed = false;
        for (const ValueId id : ids)
          changed |= rule_(node, id, uses_dependent) && dependent_.insert(id).second;
        return changed;
      };
      // A custom derivative is transformed as a whole, or not at all.
      for (const Block& region : node.regions) {
        visit(region);
        uses_dependent |= any(region.results);
      }
      for (const Block& region : node.regions) {
        if (mark(region.parameters)) visit(region);
      }
      mark(node.results);
    }
  }
}

void Dependence::visit_loop(const Node& node) {
  const Loop loop(node);
  pass(loop.operands.carried, loop.parameters.carried);
  pass(loop.operands.slices, loop.parameters.slices);
  do {
    visit(node.regions[0]);
  } while (pass(loop.yields.carried, loop.parameters.carried));
  pass(loop.parameters.carried, loop.results.carried);
  pass(loop.yields.slices, loop.results.slices);
  if (any(loop.operands.predicate) || any(loop.yields.predicate)) {
    dependent_.insert(node.results.begin(), node.results.end());
  }
}

}  // namespace tenon::compiler
