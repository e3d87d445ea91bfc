// gather, scatter and store.
#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/constants.h"
#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/maps.h"

namespace tenon::cpu {
namespace {

[[noreturn, gnu::noinline]] void refuse_index(int64_t index, int axis, int64_t extent) {
  throw ffi::Error("IndexError", "the index " + std::to_string(index) +
                                     " is out of range for axis " + std::to_string(axis) +
                                     " of size " + std::to_string(extent));
}

// The lines are the offsets to write, those so far, and the indices.
template <class Index>
void add_offsets(const Lines* lines, int64_t rows, int64_t columns, int64_t extent, int64_t step,
                 int axis) {
  const Lines before = lines[1], indices = lines[2];
  for (int64_t row = 0; row < rows; ++row) {
    auto* const offsets = reinterpret_cast<int64_t*>(lines[0].data + row * lines[0].row);
    const char *so_far = before.data + row * before.row, *at = indices.data + row * indices.row;
    for (int64_t i = 0; i < columns; ++i, so_far += before.column, at += indices.column) {
      const int64_t index = *reinterpret_cast<const Index*>(at);
      const int64_t position = index < 0 ? index + extent : index;
      if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(extent)) {
        refuse_index(index, axis, extent);
      }
      offsets[i] = *reinterpret_cast<const int64_t*>(so_far) + position * step;
    }
  }
}

// Some parts that are each one run of memory. Those of x lie at the offsets.
struct Runs {
  char* x;
  const int64_t* offsets;
  char* other;
  int64_t other_step, count, bytes;
};

template <bool kIntoX, int kBytes = 0>
void copy_runs(const Runs& runs) {
  char *const x = runs.x, *other = runs.other;
  const int64_t step = runs.other_step, bytes = kBytes ? kBytes : runs.bytes;
  for (const int64_t offset : std::span(runs.offsets, runs.count)) {
    std::memcpy(kIntoX ? x + offset : other, kIntoX ? other : x + offset, bytes);
    other += step;
  }
}

template <bool kIntoX>
bool copy_any_runs(const Runs& runs) {
  (runs.bytes == 4   ? copy_runs<kIntoX, 4>
   : runs.bytes == 8 ? copy_runs<kIntoX, 8>
   : runs.bytes == 1 ? copy_runs<kIntoX, 1>
   : runs.bytes == 2 ? copy_runs<kIntoX, 2>
                     : copy_runs<kIntoX>)(runs);
  return true;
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

// A part of the whole shape of the indices; but empty if the whole is, since none is then used.
Shape shape_within(Shape part, const Shape& whole) {
  part.insert(part.begin(), whole.size() - part.size(), 1);
  for (size_t axis = 0; axis < whole.size(); ++axis) part[axis] = min(part[axis], whole[axis]);
  return part;
}

// Pairs the parts of x that some indices select with the parts of another tensor, shaped as the
// result of a gather. Every index is checked before any part is visited.
class Selection {
 public:
  Selection(Lowering& lowering, const Node& node, size_t first_index, const View& x, int axis,
            const View& other) {
    Plan& plan = lowering.plan;
    const std::span<const int> indices = std::span(node.operands).subspan(first_index);
    const int end = axis + static_cast<int>(indices.size());
    const Shape shape = index_shape(lowering, indices);
    // The smallest indices go first, while the offsets do not yet have their whole shape.
    Axes turns = row_major(end - axis);
    std::ranges::stable_sort(turns, {},
                             [&](int i) { return lowering.view(indices[i]).count().guess(); });
    offsets_ = zero(plan, ffi::int64);
    std::vector<int> taken;
    for (const int i : turns) {
      taken.push_back(indices[i]);
      const Shape own =
          taken.size() == turns.size() ? shape : shape_within(index_shape(lowering, taken), shape);
      add_index(plan, own, lowering.view(indices[i]), x, axis + i,
                static_cast<int>(node.integer("axis")) + i);
    }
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
  // `shortcut` is offered the parts that are runs of memory, and says whether it has done them.
  template <class Shortcut, class Visit>
  void run(const Frame& frame, bool in_order, const Shortcut& shortcut, const Visit& visit) const {
    const Nest outer = outer_->nest(frame), inner = inner_->nest(frame);
    const int64_t count = frame(count_), part_step = frame(part_step_), part_size = inner.size();
    if (part_size == 0) return;
    const int64_t* const offsets = frame.data<int64_t>(offsets_);
    const int64_t width = uses[0].width();
    const bool are_runs = inner.rank == 2 && inner.shape[0] == 1 && inner.steps[1][0] == width &&
                          inner.steps[1][1] == width;
    // For one position on the outer axes.
    const auto visit_parts = [&](char* x, char* other, int64_t first, int64_t last) {
      const Runs runs{.x = x,
                      .offsets = offsets + first,
                      .other = other + first * part_step,
                      .other_step = part_step,
                      .count = last - first,
                      .bytes = part_size * width};
      if (are_runs && shortcut(runs)) return;
      for (int64_t i = first; i < last; ++i) {
        char* const pointers[2] = {x + offsets[i], other + i * part_step};
        if (inner.rank > 2) {
          inner.visit_from(pointers, visit);
        } else {
          const Lines lines[2] = {{pointers[0], inner.steps[0][0], inner.steps[1][0]},
                                  {pointers[1], inner.steps[0][1], inner.steps[1][1]}};
          visit(lines, inner.shape[0], inner.shape[1]);
        }
      }
    };
    // A task takes a batch of the parts or, if they are few, all at several outer positions.
    const int64_t batch = divide_up(4096, part_size), batches = divide_up(count, batch);
    const int last_axis = outer.rank - 1;
    const int64_t length = outer.shape[last_axis];
    if (count == 0 || outer.size() == 0) return;
    const int64_t together = std::clamp<int64_t>(batch / count, 1, length);
    const int64_t pieces = divide_up(length, together);
    const int64_t nanoseconds = together * std::min(batch, count) * (2 + part_size / 8);
    frame.team.for_each(
        outer.size() / length * pieces * batches, in_order ? 0 : nanoseconds, [&](int64_t task) {
          const int64_t first = task % batches * batch, piece = task / batches;
          const int64_t begin = piece % pieces * together, end = std::min(length, begin + together);
          char* starts[2] = {outer.data[0], outer.data[1]};
          outer.advance(piece / pieces, last_axis, starts);
          for (int64_t at = begin; at < end; ++at) {
            visit_parts(starts[0] + at * outer.steps[last_axis][0],
                        starts[1] + at * outer.steps[last_axis][1], first,
                        std::min(count, first + batch));
          }
        });
  }

  std::vector<View> uses;

 private:
  // `named` is the axis as the program counts it.
  void add_index(Plan& plan, const Shape& shape, const View& index, const View& x, int axis,
                 int named) {
    const View before = std::exchange(offsets_, plan.allocate(ffi::int64, shape));
    const std::vector<View> all = {offsets_, broadcast(before, shape), broadcast(index, shape)};
    plan.add(
        "indices", all,
        [walk = Walk(all), add = index.width() == 8 ? add_offsets<int64_t> : add_offsets<int32_t>,
         extent = x.shape[axis], step = x.strides[axis] * x.width(), named](const Frame& frame) {
          walk.run(frame, 16, [&](const Lines* lines, int64_t rows, int64_t columns) {
            add(lines, rows, columns, frame(extent), frame(step), named);
          });
        });
  }

  View offsets_;  // Bytes from the start of x, for each combination of indices.
  Size count_, part_step_;
  std::optional<Walk> outer_, inner_;
};

// If it only chooses positions along one axis, the result lies in memory as x does.
void lower_gather(Lowering& lowering, const Node& node) {
  const View& x = lowering.operand(node, 0);
  const bool keeps_axes = node.operands.size() == 2 && lowering.operand(node, 1).rank() == 1;
  const bool is_output = lowering.graph.result(node).output >= 0;
  const Axes order = keeps_axes && !is_output ? memory_order(x) : row_major(x.rank());
  const View result = lowering.allocate_result(node, x.dtype, keeps_axes ? order : Axes());
  const int axis = static_cast<int>(std::ranges::find(order, node.integer("axis")) - order.begin());
  const Selection selection(lowering, node, 1, permuted(x, order), axis,
                            keeps_axes ? permuted(result, order) : result);
  lowering.plan.add(node.op, selection.uses, [selection, width = x.width()](const Frame& frame) {
    selection.run(frame, false, copy_any_runs<false>,
                  [&](const Lines* lines, int64_t rows, int64_t columns) {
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
        width(static_cast<int64_t>(ffi::size_of(dtype))),
        adds_floats(combine == "add" && dtype == ffi::float32) {}

  bool shortcut(const Runs& runs) const {
    if (!plain) return copy_any_runs<true>(runs);
    if (!adds_floats || runs.bytes != sizeof(float)) return false;
    for (int64_t i = 0; i < runs.count; ++i) {
      *reinterpret_cast<float*>(runs.x + runs.offsets[i]) +=
          *reinterpret_cast<const float*>(runs.other + i * runs.other_step);
    }
    return true;
  }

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
  bool adds_floats;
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
  const Selection selection(lowering, node, 2, target, static_cast<int>(node.integer("axis")),
                            updates);
  plan.add(node.op, selection.uses, [selection, merge](const Frame& frame) {
    selection.run(
        frame, true, [&](const Runs& runs) { return merge.shortcut(runs); }, merge);
  });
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
