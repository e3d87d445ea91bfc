// `argsort`, `top_k`, and the scatters, which sort their indices to merge updates in order without
// atomics.
#include <functional>

#include "backends/gpu/lines.h"

namespace tenon::gpu {
namespace {

// Runs of this length are sorted by counting, and then merged in pairs.
constexpr int64_t kFirstRun = 256;
// Up to this many updates of a scatter are simply made one after another.
constexpr int64_t kFewUpdates = 16;

// Writes the code for the wide key at a position of the line called `line`.
using Key = std::function<std::string(Kernel&, const std::string& position)>;

// The i64 positions that sort each line, line after line.
struct Order {
  int buffer;
  Size offset;
};

Order sort_lines(Planner& planner, const Size& lines, const Size& length, const Key& key,
                 bool descending, const Size& enabled) {
  const Size count = lines * length;
  const int halves = planner.add_scratch(ffi::int64, count * 2 * enabled);
  const auto precedes = [&](const std::string& a, const std::string& b) {
    return splice("($0 < $1 || ($0 == $0 && $1 != $1))", descending ? b : a, descending ? a : b);
  };
  const auto begin = [&](Kernel& kernel) {
    kernel.code(R"(if (!live) return;
                   const idx length = $, line = task / length, own = task % length;
                   GLOBAL long* const order = $ + line * length;)",
                kernel.size(length), kernel.pointer(halves, ffi::int64));
  };

  Kernel ranks(planner, count);
  begin(ranks);
  const std::string own = key(ranks, "own");
  ranks.code(R"(const idx first = own / $0 * $0;
                idx rank = first;
                for (idx i = first; i < first + $0 && i < length; ++i) {)",
             kFirstRun);
  const std::string other = key(ranks, "i");
  ranks.code("rank += i < own ? !$ : $;\n}\norder[rank] = own;", precedes(own, other),
             precedes(other, own));
  ranks.launch(enabled);

  // An element's place is its place in its own run, plus the number before it in the other run.
  Order order{halves, 0};
  int64_t sign = 1;
  for (int64_t run = kFirstRun; run < length.constant().value_or(int64_t{1} << 32); run *= 2) {
    const Size needed = at_most(run + 1, length);
    Kernel merge(planner, count);
    begin(merge);
    merge.code(R"(const idx run = $0, first = own / run / 2 * run * 2, middle = first + run;
                  GLOBAL long* const from = order + ($1 > 0 ? 0 : $2);
                  const bool is_left = own < middle;
                  const idx moved = from[own], start = is_left ? middle : first;
                  idx low = start, high = MIN(start + run, length);)",
               merge.argument(run), merge.argument(sign), merge.size(count));
    const std::string moved = key(merge, "moved");
    merge.code(
        "while (low < high) {\nconst idx probe = low + (high - low) / 2, met = from[probe];");
    const std::string met = key(merge, "met");
    merge.code(R"(if (is_left ? $ : !$) low = probe + 1; else high = probe;
                  }
                  from[$ * $ + own - (is_left ? 0 : run) + low - start] = moved;)",
               precedes(met, moved), precedes(moved, met), merge.argument(sign), merge.size(count));
    merge.launch(enabled * needed);
    order.offset = order.offset + needed * count * sign;
    sign = -sign;
  }
  return order;
}

// The target as [outer..., indexed..., inner...], and the updates as [outer..., common...,
// inner...].
class Scatter {
 public:
  Scatter(Planner& planner, const Node& node)
      : planner_(planner),
        node_(node),
        target_(node.op == "store" ? node.operands[0] : node.results[0]),
        dtype_(planner.flow.tensors[target_].dtype) {
    const Sizes& shape = planner.flow.operand(node, 0).shape;
    const size_t indices = node.operands.size() - 2, axis = indices ? node.integer("axis") : 0;
    outer_ = part(shape, 0, axis);
    indexed_ = part(shape, axis, axis + indices);
    inner_ = part(shape, axis + indices);
    for (size_t i = 2; i < node.operands.size(); ++i)
      broadcast_with(planner.flow.operand(node, i).shape);
  }

  void plan() {
    if (node_.op == "scatter") {
      plan_copy(planner_, node_.operands[0], dtype_, planner_.storage(target_).buffer);
    }
    const Size few = at_most(product(common_), kFewUpdates);
    plan_in_turn(few);
    if (few != 1) plan_sorted(1 - few);
  }

 private:
  void broadcast_with(const Sizes& shape) {
    if (shape.size() > common_.size())
      common_.insert(common_.begin(), shape.size() - common_.size(), 1);
    for (size_t i = 0; i < shape.size(); ++i) {
      Size& size = common_[common_.size() - shape.size() + i];
      if (size == shape[i] || shape[i] == 1) continue;
      const Size is_one = at_most(size, 1) * at_most(1, size);
      size = size * (1 - is_one) + shape[i] * is_one;
    }
  }

  // Merges the update at that row-major position of the indices into the selected element.
  void merge(Kernel& kernel, const Names& around, const std::string& position,
             const Names& selected) {
    const Names outer = part(around, 0, outer_.size()), inner = part(around, outer_.size());
    const Sizes shape = join(join(outer_, common_), inner_);
    const Index index =
        kernel.ravel(join(join(outer, kernel.unravel(position, common_).axes), inner), shape);
    std::string value = kernel.element(
        node_.operands[1], kernel.unbroadcast(index, shape, planner_.flow.operand(node_, 1).shape));
    const std::string place =
        kernel.at(planner_.storage(target_), dtype_, join(join(outer, selected), inner));
    if (const std::string& how = node_.text("combine"); how != "replace") {
      value = apply(how, dtype_, dtype_, Names{kernel.let(stored_type(dtype_), place), value});
    }
    kernel.code("$ = $;", place, value);
  }

  void plan_in_turn(const Size& enabled) {
    const Sizes around = join(outer_, inner_);
    Kernel kernel(planner_, product(around));
    kernel.code("if (!live) return;\nfor (idx i = 0; i < $; ++i) {", kernel.size(product(common_)));
    const Kernel::Selection selection =
        kernel.select(node_, 2, kernel.unravel("i", common_), common_);
    kernel.code("if (!($)) continue;", selection.valid);
    merge(kernel, kernel.unravel("task", around).axes, "i", selection.axes);
    kernel.code("}");
    kernel.launch(enabled);
  }

  // The first of each stretch of equal indices makes all of its updates.
  void plan_sorted(const Size& enabled) {
    const Size count = product(common_);
    const int keys = planner_.add_scratch(ffi::int64, count * enabled);
    Kernel keying(planner_, count);
    keying.code("if (!live) return;");
    const Kernel::Selection selection =
        keying.select(node_, 2, keying.unravel("task", common_), common_);
    keying.code("$[task] = $ ? $ : -1;", keying.pointer(keys, ffi::int64), selection.valid,
                keying.ravel(selection.axes, indexed_).flat);
    keying.launch(enabled);

    const Key key = [&](Kernel& kernel, const std::string& position) {
      return kernel.let("long", splice("$[$]", kernel.pointer(keys, ffi::int64), position));
    };
    const Order order = sort_lines(planner_, 1, count, key, false, enabled);

    const Sizes shape = join(join(outer_, {count}), inner_);
    Kernel kernel(planner_, product(shape));
    Names around = kernel.unravel("task", shape).axes;
    kernel.code(R"(GLOBAL long* const order = $0 + $1;
                   const idx first = $2, key = $3[order[first]];
                   if (!live || key < 0 || (first > 0 && $3[order[first - 1]] == key)) return;
                   for (idx i = first; i < $4 && $3[order[i]] == key; ++i) {
                     const idx position = order[i];)",
                kernel.pointer(order.buffer, ffi::int64), kernel.size(order.offset),
                around[outer_.size()], kernel.pointer(keys, ffi::int64), kernel.size(count));
    around.erase(around.begin() + outer_.size());
    merge(kernel, around, "position", kernel.unravel("key", indexed_).axes);
    kernel.code("}");
    kernel.launch(enabled);
  }

  Planner& planner_;
  const Node& node_;
  const int target_;
  const DType dtype_;
  Sizes outer_, indexed_, common_, inner_;
};

// Sorts each line, and writes as many of its first positions as the results have room for.
void plan_first_in_order(Planner& planner, const Node& node, bool descending, int values,
                         int positions) {
  const FlowTensor &x = planner.flow.operand(node, 0), &result = planner.flow.tensors[positions];
  if (result.count() == 0) return;
  const Lines lines(x.shape, {node.integer("axis")}), kept(result.shape, {node.integer("axis")});
  const Key key = [&](Kernel& kernel, const std::string& position) {
    return kernel.wide_element(node.operands[0], lines.at(kernel, "line", position));
  };
  const Order order = sort_lines(planner, lines.count(), lines.length(), key, descending, 1);
  Kernel kernel(planner, result.count());
  kernel.code(R"(if (!live) return;
                 const idx line = task / $0, i = task % $0, found = $1[$2 + line * $3 + i];)",
              kernel.size(kept.length()), kernel.pointer(order.buffer, ffi::int64),
              kernel.size(order.offset), kernel.size(lines.length()));
  const std::string place = kept.at(kernel, "line", "i").flat;
  kernel.code("$[$] = found;", kernel.pointer(planner.storage(positions).buffer, ffi::int64),
              place);
  if (values >= 0) {
    kernel.code("$[$] = $;", kernel.pointer(planner.storage(values).buffer, x.dtype), place,
                kernel.element(node.operands[0], lines.at(kernel, "line", "found")));
  }
  kernel.launch();
}

}  // namespace

void plan_argsort(Planner& planner, const Node& node) {
  plan_first_in_order(planner, node, node.integer("descending"), /*values=*/-1, node.results[0]);
}

void plan_top_k(Planner& planner, const Node& node) {
  plan_first_in_order(planner, node, node.integer("largest"), node.results[0], node.results[1]);
}

void plan_scatter(Planner& planner, const Node& node) { Scatter(planner, node).plan(); }

}  // namespace tenon::gpu
