#include "compiler/passes/scatter_chains.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ops/control.h"
#include "compiler/ops/refs.h"
#include "compiler/ops/rules.h"
#include "compiler/ops/table.h"
#include "compiler/passes/rewriter.h"

namespace tenon::compiler {
namespace {

// Fewer writes than this cost less as copies than as regions of their own.
constexpr size_t kShortestChain = 5;

bool repeats_region(const Node& node) { return node.is(kScan) || node.is(kWhile); }

// Where the carried values begin among a loop's operands and among the results of its body.
size_t first_carried(const Node& loop) { return loop.is(kWhile); }

size_t carried_count(const Node& loop) {
  return loop.is(kWhile) ? loop.results.size() : loop.attributes.integer("carried");
}

bool writes_part(const Node& node) {
  if (!node.is(kScatter)) return false;
  const std::string& combine = node.attributes.text("combine");
  return combine == "add" || combine == "replace";
}

// The chains that are worth a ref. A link is a scatter, or a loop that carries a chain, and goes by
// its result.
class ScatterChains {
 public:
  explicit ScatterChains(const Program& program) { survey(program.main, nullptr); }

  bool empty() const { return links_.empty(); }
  bool is_link(ValueId result) const { return links_.contains(result); }
  bool ends_chain(ValueId result) const { return ends_.contains(result); }

 private:
  // For each value, the first link of its block that changes it.
  using Successors = std::map<ValueId, ValueId>;

  static ValueIds follow(const Successors& successors, ValueId start, ValueId end = -1) {
    ValueIds chain;
    for (; start != end && successors.contains(start); start = chain.back())
      chain.push_back(successors.at(start));
    return chain;
  }

  void survey(const Block& block, const Node* loop) {
    Successors successors = successors_in(block);
    for (size_t i = 0; loop && block.binds.empty() && i < carried_count(*loop); ++i) {
      const ValueId yield = block.results[first_carried(*loop) + i];
      const ValueIds chain = follow(successors, block.parameters[i], yield);
      if (chain.empty() || chain.back() != yield) continue;
      links_.insert(chain.begin(), chain.end());
      links_.insert(loop->results[i]);
      successors.erase(block.parameters[i]);
      for (const ValueId link : chain) successors.erase(link);
    }
    std::set<ValueId> inner;
    for (const auto& link : successors) inner.insert(link.second);
    for (const auto& link : successors) {
      if (inner.contains(link.first)) continue;
      const ValueIds chain = follow(successors, link.first);
      const bool has_loop = std::ranges::any_of(chain, [&](ValueId id) { return is_link(id); });
      // The runtime does better for a chain that goes back into state: see update_chains.h.
      if (!has_loop && (chain.size() < kShortestChain || from_state_.contains(link.first)))
        continue;
      links_.insert(chain.begin(), chain.end());
      ends_.insert(chain.back());
    }
  }

  Successors successors_in(const Block& block) {
    Successors successors;
    for (const Node& node : block.nodes) {
      if (node.is(kRefGet) || (!node.operands.empty() && from_state_.contains(node.operands[0])))
        from_state_.insert(node.results.begin(), node.results.end());
      if (writes_part(node)) successors.emplace(node.operands[0], node.results[0]);
      const Node* const loop = repeats_region(node) ? &node : nullptr;
      for (const Block& region : node.regions) survey(region, loop);
      for (size_t i = 0; loop && i < carried_count(node); ++i) {
        if (is_link(node.results[i]))
          successors.emplace(node.operands[first_carried(node) + i], node.results[i]);
      }
    }
    return successors;
  }

  std::set<ValueId> links_, ends_, from_state_;
};

// Each link stands for a read of its ref, so it stays right whatever else uses it.
class ChainRewriter {
 public:
  explicit ChainRewriter(const ScatterChains& chains) : chains_(chains) {}

  std::optional<Values> operator()(Rewriter& rewriter, const Node& node) {
    const auto is_link = [&](ValueId id) { return chains_.is_link(id); };
    if (std::ranges::any_of(node.results, is_link))
      return node.is(kScatter) ? Values{write(rewriter, node)} : repeat(rewriter, node);
    if (node.regions.empty()) return std::nullopt;
    Holders outer = std::exchange(holders_, {});
    Values results = rewriter.copy(node);
    holders_ = std::move(outer);
    return results;
  }

 private:
  // The refs of this block, by the values of the source that they now hold.
  using Holders = std::map<ValueId, Value>;

  Value take_holder(Rewriter& rewriter, ValueId id) {
    const auto holder = holders_.extract(id);
    return holder ? holder.mapped() : ref_new(rewriter.value(id));
  }

  Value leave_in(Value ref, ValueId result) {
    if (chains_.ends_chain(result)) return ref_freeze(ref);
    holders_[result] = ref;
    return ref_get(ref);
  }

  Value write(Rewriter& rewriter, const Node& node) {
    Values operands = rewriter.values(node.operands);
    const Shape shape = operands[0].shape();
    operands[0] = take_holder(rewriter, node.operands[0]);
    rewriter.builder().apply_all(node.attributes.text("combine") == "add" ? kRefAdd : kRefSet,
                                 operands,
                                 {{"starts", Shape(shape.size(), 0)},
                                  {"steps", Shape(shape.size(), 1)},
                                  {"shape", shape},
                                  {"permutation", as_dims(range(shape.size()))},
                                  {"axis", node.attributes.dim("axis")}});
    return leave_in(operands[0], node.results[0]);
  }

  Values repeat(Rewriter& rewriter, const Node& loop) {
    const Block& block = loop.regions[0];
    const size_t first = first_carried(loop), carried = carried_count(loop);
    const Values operands = rewriter.values(loop.operands);
    std::map<size_t, Value> refs;  // By position among the carried values.
    Values initial;
    for (size_t i = 0; i < carried; ++i) {
      if (chains_.is_link(loop.results[i])) {
        refs[i] = take_holder(rewriter, loop.operands[first + i]);
      } else {
        initial.push_back(operands[first + i]);
      }
    }
    const auto body = [&](Values parameters) {
      Holders outer = std::exchange(holders_, {});
      for (const auto& [i, ref] : refs)
        parameters.insert(parameters.begin() + i, leave_in(ref, block.parameters[i]));
      Values yields = rewriter.replay(block, parameters);
      for (auto held = refs.rbegin(); held != refs.rend(); ++held)
        yields.erase(yields.begin() + first + held->first);
      holders_ = std::move(outer);
      return yields;
    };
    Values results = loop.is(kWhile)
                         ? while_loop(operands[0], initial, body)
                         : scan(rewriter.builder(), rewriter.dim(loop.attributes.dim("length")),
                                initial, {operands.begin() + carried, operands.end()},
                                loop.attributes.integer("reverse"), body);
    for (const auto& [i, ref] : refs)
      results.insert(results.begin() + i, leave_in(ref, loop.results[i]));
    return results;
  }

  const ScatterChains& chains_;
  Holders holders_;
};

}  // namespace

Program with_chains_in_refs(Program program, const Environment& environment) {
  const ScatterChains chains(program);
  return chains.empty() ? std::move(program) : rewrite(program, environment, ChainRewriter(chains));
}

}  // namespace tenon::compiler
