#include "compiler/passes/unrolling.h"

#include <algorithm>

#include "compiler/ops/control.h"
#include "compiler/ops/table.h"

namespace tenon::compiler {
namespace {

constexpr int kTurns = 8;
constexpr size_t kMostNodes = 4;

}  // namespace

std::optional<Values> unrolled(Rewriter& rewriter, const Node& node) {
  if (!node.is(kScan)) return std::nullopt;
  const Block& body = node.regions[0];
  const size_t carried = node.attributes.integer("carried");
  const auto is_elementwise = [](const Node& each) { return each.op->form == Form::kElementwise; };
  if (node.operands.size() != carried || node.results.size() != carried || !body.binds.empty() ||
      body.nodes.size() > kMostNodes || !std::ranges::all_of(body.nodes, is_elementwise)) {
    return std::nullopt;
  }
  const auto repeat = [&](const Dim& count, int turns, const Values& initial) {
    return scan(rewriter.builder(), count, initial, {}, false, [&](Values values) {
      for (int i = 0; i < turns; ++i) values = rewriter.replay(body, values);
      return values;
    });
  };
  const Dim length = rewriter.dim(node.attributes.dim("length"));
  return repeat(mod(length, kTurns), 1,
                repeat(floor_div(length, kTurns), kTurns, rewriter.values(node.operands)));
}

}  // namespace tenon::compiler
