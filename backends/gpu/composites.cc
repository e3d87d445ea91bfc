// The part of Kernel that computes an element of a composite: rotation, resampling and pages.
#include "backends/gpu/kernel.h"

namespace tenon::gpu {

std::string Kernel::rotary(const Node& node, const Index& index) {
  const FlowTensor& x = flow_.operand(node, 0);
  Sizes halved = x.shape;
  halved.back() = ceil_div(halved.back(), 2);
  const std::string own = index.axes.back(), pairs = size(halved.back());
  const bool is_interleaved = node.integer("interleaved");
  const std::string is_second =
      let("bool", is_interleaved ? own + " % 2" : splice("$ >= $", own, pairs));
  Names partner = index.axes, pair = index.axes;
  partner.back() = splice("$0 ? $1 - $2 : $1 + $2", is_second, own, is_interleaved ? "1" : pairs);
  pair.back() = is_interleaved ? own + " / 2" : splice("$0 ? $1 - $2 : $1", is_second, own, pairs);
  const auto factor = [&](int i) {
    return wide_element(node.operands[i],
                        unbroadcast(ravel(pair, halved), halved, flow_.operand(node, i).shape));
  };
  const std::string cosine = factor(1), sine = factor(2),
                    straight = wide_element(node.operands[0], index);
  const std::string across = wide_element(node.operands[0], ravel(partner, x.shape));
  return narrow(
      x.dtype, splice("$0 * $1 + ($4 ? $2 : -$2) * $3", straight, cosine, across, sine, is_second));
}

std::string Kernel::resample(const Node& node, const Index& index) {
  const FlowTensor& x = flow_.operand(node, 0);
  const Sizes& terms = flow_.operand(node, 1).shape;
  const int64_t axis = node.integer("axis");
  const std::string total = fresh_name(), term = fresh_name();
  code("$0 $1 = 0;\nfor (idx $2 = 0; $2 < $3; ++$2) {", wide_type(x.dtype), total, term,
       size(terms[1]));
  const Index place = ravel({index.axes[axis], term}, terms);
  const std::string position = element(node.operands[1], place);
  code("if ($0 < 0 || $0 >= $1) continue;", position, size(x.shape[axis]));
  Names axes = index.axes;
  axes[axis] = let("idx", position);
  const std::string weight = wide_element(node.operands[2], place);
  code("$ += $ * $;\n}", total, weight, wide_element(node.operands[0], ravel(axes, x.shape)));
  return narrow(x.dtype, total);
}

// A pool's positions are computed in 64 bits here, so that all others can stay in 32.
std::string Kernel::gather_pages(const Node& node, const Index& index) {
  const FlowTensor &pool = flow_.operand(node, 0), &result = flow_.result(node);
  const std::string position =
      let("idx", splice("$ + $", index.axes[2], element(node.operands[2], Names())));
  const std::string page_length = size(pool.shape[2]);
  Selection listed{{index.axes[0]}, "true"}, page{{}, "true"};
  select_on_axis(listed, let("idx", splice("(uidx)$ / (uidx)$", position, page_length)), 1,
                 flow_.operand(node, 1).shape[1]);
  select_on_axis(page, element_if(listed.valid, node.operands[1], listed.axes, "0"), 0,
                 pool.shape[0]);
  const Names axes{page.axes[0], index.axes[1],
                   let("idx", splice("(uidx)$ % (uidx)$", position, page_length)), index.axes[3]};
  const std::string type = stored_type(pool.dtype);
  std::string value = pool.is_pool
                          ? let(type, splice("$ ? $ : 0", page.valid,
                                             at(planner_.storage(node.operands[0]), pool.dtype,
                                                join({"(long)" + axes[0]}, part(axes, 1)))))
                          : element_if(page.valid, node.operands[0], axes, "0");
  if (node.operands.size() > 3) {
    const std::string counts =
        element(node.operands[3], unbroadcast(index, result.shape, flow_.operand(node, 3).shape));
    value = let(type,
                splice("$ || fabs($) < INFINITY ? $ : 0", counts, widen(pool.dtype, value), value));
  }
  return convert(pool.dtype, result.dtype, value);
}

}  // namespace tenon::gpu
