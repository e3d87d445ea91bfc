#include "runtime/planning/likely_sizes.h"

#include "compiler/ops/table.h"
#include "runtime/host/offer.h"

namespace tenon::runtime {

LikelySizes likely_sizes_in(const Program& program, const Backends& backends) {
  LikelySizes sizes = backends.at(0)->services().likely_sizes;
  if (sizes.empty()) return sizes;
  compiler::for_each_node(program.main, [&](const Node& node) {
    if (!node.is(compiler::kNameSize)) return;
    if (const std::optional<int64_t> value = likely_value(node.attributes.dim("value"), sizes))
      sizes[node.binds[0]] = *value;
  });
  return sizes;
}

}  // namespace tenon::runtime
