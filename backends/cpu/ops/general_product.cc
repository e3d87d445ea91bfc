#include "backends/cpu/ops/general_product.h"

#include <algorithm>

#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// Each task packs its own operands, so tasks are as few as keep the threads busy.
struct GeneralProduct {
  void operator()(const Frame& frame) const {
    const Nest nest = batches.nest(frame);
    const int64_t rows = frame(c.shape.end()[-2]), columns = frame(c.shape.back()),
                  depth = frame(a.shape.back());
    if (nest.size() == 0 || rows == 0 || columns == 0) return;
    const bool cuts_rows = rows >= columns;
    const int64_t longer = std::max(rows, columns);
    const int64_t share = round_up(divide_up(longer, divide_up(frame.team.size(), nest.size())), 8);
    const int64_t parts = divide_up(longer, share);
    const int64_t nanoseconds = 50 + share * std::min(rows, columns) * depth / 16;
    frame.team.for_each(nest.size() * parts, nanoseconds, [&](int64_t task) {
      char* starts[3] = {nest.data[0], nest.data[1], nest.data[2]};
      nest.advance(task / parts, nest.rank, starts);
      const int64_t first = task % parts * share, count = std::min(share, longer - first);
      const auto from = [&](const View& x, char* start, int64_t row, int64_t column) {
        Lines lines = frame.lines(x);
        lines.data = start + row * lines.row + column * x.width();
        return lines;
      };
      const int64_t row = cuts_rows ? first : 0, column = cuts_rows ? 0 : first;
      frame.kernels.multiply_general(*element_of(c.dtype), from(c, starts[0], row, column),
                                     from(a, starts[1], row, 0), from(b, starts[2], 0, column),
                                     cuts_rows ? count : rows, cuts_rows ? columns : count, depth);
    });
  }

  View c, a, b;
  Walk batches;
};

// Dense and aligned, in the dtype that it is computed in, and with the leading axes of the result.
View prepared(Lowering& lowering, const Node& node, int operand) {
  View x = lowering.computed(lowering.operand(node, operand));
  const auto address = reinterpret_cast<uintptr_t>(lowering.plan.constant_data(x));
  if (address != 0 && (address % x.width() != 0 || !x.is_dense())) {
    x = constant_copy(lowering.plan, x, x.dtype);
  }
  Shape shape = lowering.result_shape(node);
  std::copy(x.shape.end() - 2, x.shape.end(), shape.end() - 2);
  return broadcast(dense(lowering.plan, x), shape);
}

}  // namespace

void lower_general_product(Lowering& lowering, const Node& node) {
  const View a = prepared(lowering, node, 0), b = prepared(lowering, node, 1);
  const View c = lowering.plan.allocate(a.dtype, lowering.result_shape(node));
  const int leading = c.rank() - 2;
  const Walk batches({axes_of(c, 0, leading), axes_of(a, 0, leading), axes_of(b, 0, leading)});
  lowering.plan.add("matmul " + c.dtype.name(), {c, a, b},
                    GeneralProduct{.c = c, .a = a, .b = b, .batches = batches});
  lowering.define(node, c);
}

}  // namespace tenon::cpu
