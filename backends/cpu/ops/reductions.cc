// Operations that fold or scan along axes.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "backends/cpu/plan/lowering.h"
#include "backends/cpu/plan/maps.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

std::string_view combine_of(const Node& node) {
  return node.op == "reduce_sum"    ? "add"
         : node.op == "reduce_prod" ? "mul"
         : node.op == "reduce_max"  ? "max"
                                    : "min";
}

// The bits of the fold of nothing, in the dtype that a value of type T is computed in.
template <class T, class Computed = T>
int64_t identity_as(std::string_view combine) {
  using Limits = std::numeric_limits<T>;
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const Computed value = combine == "max"   ? lowest
                         : combine == "min" ? highest
                                            : T(combine == "mul");
  int64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

int64_t identity_of(std::string_view combine, DType dtype) {
  // By Element.
  constexpr int64_t (*kIdentities[])(std::string_view) = {
      identity_as<bool>,
      identity_as<int8_t, int32_t>,
      identity_as<uint8_t, int32_t>,
      identity_as<int16_t, int32_t>,
      identity_as<uint16_t, int32_t>,
      identity_as<int32_t>,
      identity_as<uint32_t, int64_t>,
      identity_as<int64_t>,
      identity_as<float>,
      identity_as<float>,
      identity_as<float>,
      identity_as<double>,
  };
  return kIdentities[static_cast<int>(*element_of(dtype))](combine);
}

// Folds the middle axis of a dense [outer, length, inner].
struct Reduction {
  Reduction(const Kernels& kernels, std::string_view combine, DType dtype, const View& from,
            const View& to)
      : x(from),
        result(to),
        kernel(find_map(kernels, combine, x.dtype, x.dtype)->kernel),
        fold(combine == "add"   ? Fold::kSum
             : combine == "max" ? Fold::kMax
                                : Fold::kMin),
        identity(identity_of(combine, dtype)) {}

  void operator()(const Frame& frame) const {
    const int64_t outer = frame(x.shape[0]), length = frame(x.shape[1]), inner = frame(x.shape[2]),
                  width = x.width();
    char *const from = frame.data(x), *const to = frame.data(result);
    if (inner == 1 && length <= kShortRow) return fold_short_rows(frame, outer, length);
    if (inner == 1 && x.dtype == ffi::float32) return fold_rows(frame, outer, length);
    const int64_t strips = divide_up(inner, kStrip);
    frame.team.for_each(
        outer * strips, 20 + length * (1 + std::min(inner, kStrip) / 8), [&](int64_t task) {
          const int64_t slab = task / strips, column = task % strips * kStrip;
          fold_columns(frame.kernels, {to + (slab * inner + column) * width, 0, width},
                       {from + (slab * length * inner + column) * width, inner * width, width},
                       length, std::min(kStrip, inner - column));
        });
  }

  // They are transposed, a strip at a time.
  void fold_short_rows(const Frame& frame, int64_t rows, int64_t length) const {
    const int64_t width = x.width();
    frame.team.for_each(
        divide_up(rows, kStrip), 20 + std::min(rows, kStrip) * length / 2, [&](int64_t strip) {
          alignas(64) char columns[kShortRow * kStrip * 8];
          const int64_t first = strip * kStrip, count = std::min(kStrip, rows - first);
          const Lines transposed{columns, kStrip * width, width};
          copy_lines(frame.kernels, transposed,
                     {frame.data(x) + first * length * width, width, length * width}, length, count,
                     width);
          fold_columns(frame.kernels, {frame.data(result) + first * width, 0, width}, transposed,
                       length, count);
        });
  }

  // A few long rows are cut into pieces, the same ones whatever the number of threads.
  void fold_rows(const Frame& frame, int64_t rows, int64_t length) const {
    constexpr int64_t kPieces = 64, kLeastPiece = 8192;
    const float* const from = frame.data<float>(x);
    float* const to = frame.data<float>(result);
    if (rows >= 16 || length <= kLeastPiece) {
      return frame.team.for_each(rows, 10 + length / 8, [&](int64_t row) {
        to[row] = frame.kernels.fold(fold, from + row * length, length);
      });
    }
    const int64_t piece = std::max(kLeastPiece, divide_up(length, kPieces)),
                  pieces = divide_up(length, piece);
    for (int64_t row = 0; row < rows; ++row) {
      float parts[kPieces];
      frame.team.for_each(pieces, piece / 8, [&](int64_t i) {
        parts[i] = frame.kernels.fold(fold, from + row * length + i * piece,
                                      std::min(piece, length - i * piece));
      });
      to[row] = frame.kernels.fold(fold, parts, pieces);
    }
  }

  // By halves, so that the error of a long sum grows only with its logarithm.
  void fold_columns(const Kernels& kernels, Lines to, Lines from, int64_t rows,
                    int64_t columns) const {
    alignas(64) char second[kStrip * 8];
    // Several short rows, one after another, are folded as one.
    if (const int64_t together = std::min(kStrip / columns, rows / 32 * 8);
        together >= 8 && from.row == columns * from.column) {
      const int64_t whole = rows / together;
      const Lines wide{second, from.row, from.column};
      fold_columns(kernels, {second, 0, from.column}, {from.data, together * from.row, from.column},
                   whole, together * columns);
      const Lines rest[3] = {
          wide, wide, {from.data + whole * together * from.row, from.row, from.column}};
      kernel(rest, rows % together, columns);
      return fold_columns(kernels, to, wide, together, columns);
    }
    if (rows <= 64) {
      copy_lines(kernels, to, {reinterpret_cast<char*>(const_cast<int64_t*>(&identity)), 0, 0}, 1,
                 columns, to.column);
      const Lines lines[3] = {to, to, from};
      return kernel(lines, rows, columns);
    }
    const Lines lines[3] = {to, to, {second, 0, to.column}};
    fold_columns(kernels, to, from, rows / 2, columns);
    from.data += rows / 2 * from.row;
    fold_columns(kernels, lines[2], from, rows - rows / 2, columns);
    kernel(lines, 1, columns);
  }

  static constexpr int64_t kStrip = 256, kShortRow = 12;
  View x, result;
  MapKernel kernel;
  Fold fold;
  int64_t identity;
};

View around_axes(Plan& plan, const View& x, int first, int end) {
  const auto extent = [&](int from, int to) {
    return product(std::span(x.shape).subspan(from, to - from));
  };
  return *reshaped(dense(plan, x), {extent(0, first), extent(first, end), extent(end, x.rank())});
}

// One pass for each run of reduced axes that are neighbours in memory.
void lower_reduce(Lowering& lowering, const Node& node) {
  Plan& plan = lowering.plan;
  const std::vector<int64_t> axes = node.integers("axes");
  const View computed = lowering.computed(lowering.operand(node, 0));
  // In float32, a product could overflow part of the way.
  const bool widens = node.op == "reduce_prod" && computed.dtype == ffi::float32;
  const View operand = widens ? lowering.stored_as(computed, ffi::float64) : computed;
  const Axes order = memory_order(operand);
  View x = permuted(operand, order);
  const auto is_reduced = [&](int axis) { return std::ranges::count(axes, order[axis]) > 0; };
  for (int end = x.rank(); end > 0; --end) {
    if (!is_reduced(end - 1) || x.shape[end - 1] == 1) continue;
    int first = end - 1;
    while (first > 0 && (is_reduced(first - 1) || x.shape[first - 1] == 1)) --first;
    const View from = around_axes(plan, x, first, end);
    std::fill(x.shape.begin() + first, x.shape.begin() + end, 1);
    x = plan.allocate(x.dtype, x.shape);
    const DType dtype = widens ? x.dtype : lowering.graph.result(node).dtype;
    plan.add(node.op, {from, x}, Reduction(plan.kernels(), combine_of(node), dtype, from, x));
  }
  lowering.define(node, permuted(lowering.stored_as(x, computed.dtype), inverse(order)));
}

const char* decline_reduce(const Graph& graph, const Node& node) {
  const DType dtype = computed_dtype(graph.operand(node, 0).dtype);
  if (dtype == ffi::float64 && node.op == "reduce_prod") return "no wider dtype to multiply in";
  return find_plain_map(combine_of(node), dtype, dtype) ? nullptr : "no kernel for this dtype";
}

template <Fold kFold, class T>
int64_t find_extreme(const Kernels& kernels, const char* data, int64_t length) {
  const auto* const line = reinterpret_cast<const T*>(data);
  if constexpr (std::is_same_v<T, float>) {
    const float extreme = kernels.fold(kFold, line, length);
    if (extreme != extreme) {
      return std::find_if(line, line + length, [](float each) { return each != each; }) - line;
    }
    const float sign = kFold == Fold::kMax ? 1 : -1;
    return kernels.find_reaching(line, length, sign, sign * extreme);
  } else {
    int64_t best = 0;
    for (int64_t i = 0; i < length; ++i) {
      if (line[i] != line[i]) return i;
      if (kFold == Fold::kMax ? line[i] > line[best] : line[i] < line[best]) best = i;
    }
    return best;
  }
}

template <Fold kFold>
void lower_extreme(Lowering& lowering, const Node& node) {
  const View operand = lowering.computed(lowering.operand(node, 0));
  const Axes order = with_last(operand.rank(), static_cast<int>(node.integer("axis")));
  const View x = as_rows(lowering.plan, permuted(operand, order));
  const View result = lowering.allocate_result(node, ffi::int64);
  const auto find = x.dtype == ffi::float32   ? find_extreme<kFold, float>
                    : x.dtype == ffi::float64 ? find_extreme<kFold, double>
                    : x.dtype == ffi::int64   ? find_extreme<kFold, int64_t>
                                              : find_extreme<kFold, int32_t>;
  lowering.plan.add(node.op, {x, result}, [x, result, find](const Frame& frame) {
    const int64_t rows = frame(x.shape[0]), length = frame(x.shape[1]);
    if (rows > 0 && length == 0) throw ffi::Error("ValueError", "an empty axis has no extreme");
    const Lines lines = frame.lines(x);
    frame.team.for_each(rows, 10 + length / 2, [&](int64_t row) {
      frame.data<int64_t>(result)[row] = find(frame.kernels, lines.data + row * lines.row, length);
    });
  });
}

template <class T, class Total, class Combine>
void running_totals(const Frame& frame, const View& x, const View& result) {
  constexpr int64_t kColumns = 256;
  constexpr Total kIdentity = std::is_same_v<Combine, std::multiplies<>>;
  const int64_t length = frame(x.shape[1]), inner = frame(x.shape[2]);
  const int64_t strips = divide_up(inner, kColumns),
                nanoseconds = 5 + length * std::min(inner, kColumns) / 2;
  frame.team.for_each(frame(x.shape[0]) * strips, nanoseconds, [&](int64_t task) {
    const int64_t first = task % strips * kColumns, start = task / strips * length * inner + first;
    const T* from = frame.data<T>(x) + start;
    T* to = frame.data<T>(result) + start;
    const auto step = [&](Total& total, int64_t at) {
      total = Combine()(total, static_cast<Total>(from[at]));
      to[at] = static_cast<T>(total);
    };
    if (Total total = kIdentity; inner == 1) {
      for (int64_t i = 0; i < length; ++i) step(total, i);
      return;
    }
    constexpr int64_t kBlock = 8;  // Of columns, which the compiler makes vectors of.
    const int64_t columns = std::min(kColumns, inner - first);
    Total totals[kColumns];
    std::fill_n(totals, columns, kIdentity);
    for (int64_t i = 0; i < length; ++i, from += inner, to += inner) {
      int64_t at = 0;
      for (; at + kBlock <= columns; at += kBlock) {
        for (int64_t j = 0; j < kBlock; ++j)
          totals[at + j] = Combine()(totals[at + j], static_cast<Total>(from[at + j]));
        for (int64_t j = 0; j < kBlock; ++j) to[at + j] = static_cast<T>(totals[at + j]);
      }
      for (; at < columns; ++at) step(totals[at], at);
    }
  });
}

template <class Combine>
void lower_running(Lowering& lowering, const Node& node) {
  const int axis = static_cast<int>(node.integer("axis"));
  const View operand = lowering.computed(lowering.operand(node, 0));
  const View x = around_axes(lowering.plan, operand, axis, axis + 1);
  const View result = lowering.plan.allocate(x.dtype, operand.shape);
  const auto totals = x.dtype == ffi::float32   ? running_totals<float, double, Combine>
                      : x.dtype == ffi::float64 ? running_totals<double, double, Combine>
                      : x.dtype == ffi::int64   ? running_totals<uint64_t, uint64_t, Combine>
                                                : running_totals<uint32_t, uint32_t, Combine>;
  lowering.plan.add(node.op, {x, result},
                    [x, result, totals](const Frame& frame) { totals(frame, x, result); });
  lowering.define(node, result);
}

const char* unless_number(const Graph& graph, const Node& node) {
  const DType dtype = graph.operand(node, 0).dtype;
  return element_of(dtype) && dtype != ffi::boolean ? nullptr : "no kernel for this dtype";
}

constexpr Operation kReductionOperations[] = {
    {.name = "reduce_sum", .lower = lower_reduce, .decline = decline_reduce},
    {.name = "reduce_prod", .lower = lower_reduce, .decline = decline_reduce},
    {.name = "reduce_max", .lower = lower_reduce, .decline = decline_reduce},
    {.name = "reduce_min", .lower = lower_reduce, .decline = decline_reduce},
    {.name = "argmax", .lower = lower_extreme<Fold::kMax>, .decline = unless_number},
    {.name = "argmin", .lower = lower_extreme<Fold::kMin>, .decline = unless_number},
    {.name = "cumsum", .lower = lower_running<std::plus<>>, .decline = unless_number},
    {.name = "cumprod", .lower = lower_running<std::multiplies<>>, .decline = unless_number},
};

}  // namespace

Operations reduction_operations() { return kReductionOperations; }

}  // namespace tenon::cpu
