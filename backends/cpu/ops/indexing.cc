// gather, scatter and store.
#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/maps.h"

namespace tenon::cpu {
namespace {

template <class Index>
void add_offsets(const Lines* lines, int64_t rows, int64_t columns, int64_t extent, int64_t step,
                 int axis, bool is_first) {
  for (int64_t row = 0; row < rows; ++row) {
    auto* const offsets = reinterpret_cast<int64_t*>(lines[0].data + row * lines[0].row);
    for (int64_t i = 0; i < columns; ++i) {
      const int64_t index =
          *reinterpret_cast<const Index*>(lines[1].data + row * lines[1].row + i * lines[1].column);
      if (index < -extent || index >= extent) {
        throw ffi::Error("IndexError", "the index " + std::to_string(index) +
                                           " is out of range for axis " + std::to_string(axis) +
                                           " of size " + std::to_string(extent));
      }
      offsets[i] = (is_first ? 0 : offsets[i]) + (index < 0 ? index + extent : index) * step;
    }
  }
}

// The shape to which the indices broadcast.
Shape index_shape(Lowering& lowering, std::span<const int> indices) {
  Shape shape;
  for (const int value : indices) {
    const Shape& own = lowering.view(value).shape;
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(), [&](Size a, Size b) {
      if (a == b || a == 1 || b == 1) return a == 1 ? b : a;
      // a, plus b - 1 if a turns out to be 1.
      return a + (b - 1) * at_most(a, 1) * at_most(1, a);
    });
  }
  return shape;
}

// Pairs the parts of x that some indices select with the parts of another tensor, shaped as the
// result of a gather. Every index is checked before any part is visited.
class Selection {
 public:
  Selection(Lowering& lowering, const Node& node, size_t first_index, const View& x,
            const View& other) {
    Plan& plan = lowering.plan;
    const std::span<const int> indices = std::span(node.operands).subspan(first_index);
    const int axis = static_cast<int>(node.integer("axis")),
              end = axis + static_cast<int>(indices.size());
    const Shape shape = index_shape(lowering, indices);
    offsets_ = plan.allocate(ffi::int64, shape);
    for (int i = axis; i < end; ++i)
      add_index(plan, lowering.view(indices[i - axis]), x, i, i == axis);
    count_ = product(shape);

    const auto with_middle = [&](const Shape& middle) {
      Shape whole(x.shape.begin(), x.shape.begin() + axis);
      whole.insert(whole.end(), middle.begin(), middle.end());
      whole.insert(whole.end(), x.shape.begin() + end, x.shape.end());
      return whole;
    };
    const bool is_result = node.op == "gather";
    const View parts = reshape(plan, is_result ? other : broadcast(other, with_middle(shape)),
                               with_middle({count_}));
    part_step_ = parts.strides[axis] * parts.width();
    outer_.emplace(std::vector{axes_of(x, 0, axis), axes_of(parts, 0, axis)});
    inner_.emplace(std::vector{axes_of(x, end, x.rank()), axes_of(parts, axis + 1, parts.rank())});
    uses = {x, parts, offsets_};
  }

  // `visit` gets x's lines, then the other's. Parts may repeat in x, so writers go in order.
  template <class Visit>
  void run(const Frame& frame, bool in_order, const Visit& visit) const {
    const Nest outer = outer_->nest(frame), inner = inner_->nest(frame);
    const int64_t count = frame(count_), part_step = frame(part_step_), part_size = inner.size();
    if (part_size == 0) return;
    const int64_t* const offsets = frame.data<int64_t>(offsets_);
    const int64_t batch = divide_up(4096, part_size), batches = divide_up(count, batch);
    frame.team.for_each(
        outer.size() * batches, in_order ? 0 : std::min(batch, count) * (4 + part_size / 8),
        [&](int64_t task) {
          char* starts[2] = {outer.data[0], outer.data[1]};
          outer.advance(task / batches, outer.rank, starts);
          for (int64_t i = task % batches * batch, last = std::min(count, i + batch); i < last;
               ++i) {
            char* const pointers[2] = {starts[0] + offsets[i], starts[1] + i * part_step};
            if (inner.rank > 2) {
              inner.visit_from(pointers, visit);
            } else {
              const Lines lines[2] = {{pointers[0], inner.steps[0][0], inner.steps[1][0]},
                                      {pointers[1], inner.steps[0][1], inner.steps[1][1]}};
              visit(lines, inner.shape[0], inner.shape[1]);
            }
          }
        });
  }

  std::vector<View> uses;

 private:
  void add_index(Plan& plan, const View& index, const View& x, int axis, bool is_first) {
    const std::vector<View> both = {offsets_, broadcast(index, offsets_.shape)};
    plan.add(
        "indices", both,
        [walk = Walk(both), add = index.width() == 8 ? add_offsets<int64_t> : add_offsets<int32_t>,
         extent = x.shape[axis], step = x.strides[axis] * x.width(), axis,
         is_first](const Frame& frame) {
          walk.run(frame, 16, [&](const Lines* lines, int64_t rows, int64_t columns) {
            add(lines, rows, columns, frame(extent), frame(step), axis, is_first);
          });
        });
  }

  View offsets_;  // Bytes from the start of x, for each combination of indices.
  Size count_, part_step_;
  std::optional<Walk> outer_, inner_;
};

void lower_gather(Lowering& lowering, const Node& node) {
  const View& x = lowering.operand(node, 0);
  const Selection selection(lowering, node, 1, x, lowering.allocate_result(node, x.dtype));
  lowering.plan.add(node.op, selection.uses, [selection, width = x.width()](const Frame& frame) {
    selection.run(frame, false, [&](const Lines* lines, int64_t rows, int64_t columns) {
      if (width == 4 && rows * columns == 1)
        return void(std::memcpy(lines[1].data, lines[0].data, 4));
      copy_lines(frame.kernels, lines[1], lines[0], rows, columns, width);
    });
  });
}

// Merges lines of updates into lines of a target.
struct Merge {
  Merge(const Kernels& table, const std::string& combine, DType dtype)
      : kernels(table),
        vector(find_map(table, combine, dtype, dtype)),
        plain(find_plain_map(combine, dtype, dtype)),
        width(static_cast<int64_t>(ffi::size_of(dtype))) {}

  void operator()(const Lines* lines, int64_t rows, int64_t columns) const {
    if (!plain) return copy_lines(kernels, lines[0], lines[1], rows, columns, width);
    const bool is_regular = columns > 1 && lines[0].column == width &&
                            (lines[1].column == width || lines[1].column == 0);
    const Lines operands[3] = {lines[0], lines[0], lines[1]};
    (is_regular ? vector : plain)->kernel(operands, rows, columns);
  }

  const Kernels& kernels;
  const Map *vector, *plain;  // Null to replace.
  int64_t width;
};

void add_update(Lowering& lowering, const Node& node, const View& target) {
  Plan& plan = lowering.plan;
  const Merge merge(plan.kernels(), node.text("combine"), target.dtype);
  const View updates = lowering.stored_as(lowering.operand(node, 1), target.dtype);
  if (node.operands.size() == 2) {
    const std::vector<View> both = {target, broadcast(updates, target.shape)};
    return plan.add(node.op, both,
                    [walk = Walk(both), merge](const Frame& frame) { walk.run(frame, 1, merge); });
  }
  const Selection selection(lowering, node, 2, target, updates);
  plan.add(node.op, selection.uses,
           [selection, merge](const Frame& frame) { selection.run(frame, true, merge); });
}

void lower_scatter(Lowering& lowering, const Node& node) {
  const DType dtype = node.text("combine") == "replace"
                          ? lowering.common_dtype(node, std::span(node.operands).first(2))
                          : computed_dtype(lowering.graph.result(node).dtype);
  const View result = lowering.plan.allocate(dtype, lowering.result_shape(node));
  add_conversion(lowering.plan, result, lowering.operand(node, 0));
  add_update(lowering, node, result);
  lowering.define(node, result);
}

void lower_store(Lowering& lowering, const Node& node) {
  add_update(lowering, node, lowering.operand(node, 0));
}

const char* decline_gather(const Graph&, const Node& node) {
  return node.operands.size() > 1 ? nullptr : "no indices";
}

const char* decline_update(const Graph& graph, const Node& node) {
  const DType own = graph.operand(node, 0).dtype;
  const DType dtype = node.op == "store" ? own : computed_dtype(own);
  const std::string& combine = node.text("combine");
  return combine == "replace" || find_plain_map(combine, dtype, dtype) ? nullptr
                                                                       : "no kernel for this dtype";
}

constexpr Operation kIndexingOperations[] = {
    {.name = "gather", .lower = lower_gather, .decline = decline_gather, .strided_operands = 1},
    {.name = "scatter", .lower = lower_scatter, .decline = decline_update},
    {.name = "store", .lower = lower_store, .decline = decline_update, .strided_operands = 3},
};

}  // namespace

Operations indexing_operations() { return kIndexingOperations; }

}  // namespace tenon::cpu
