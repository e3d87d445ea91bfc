// The gradient of attention. It makes the weights again for a band of queries at a time, so that
// the square of the length is never stored.
#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/scoring.h"
#include "backends/cpu/ops/weights.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kGradientBand = 48;

struct AttentionGradientStep {
  void operator()(const Frame& frame) const;

  View query, key, value, cotangent;
  View of_query, of_key, of_value;
  Scoring scoring;
};

// A right operand of float32 in scratch memory, as panels.
class ScratchPanels {
 public:
  ScratchPanels(const Kernels& kernels, float* memory) : kernels_(kernels), memory_(memory) {}

  void fill(Lines from, int64_t rows, int64_t columns) {
    rows_ = rows;
    for (int64_t j = 0; j < columns; j += kernels_.panel) {
      const Lines panel{from.data + j * from.column, from.row, from.column};
      kernels_.pack(panel, Element::kFloat32, rows, std::min(kernels_.panel, columns - j),
                    memory_ + j * rows, kernels_.panel);
    }
  }

  // With its first `depth` rows and `columns` columns.
  void multiply(Lines result, Lines left, int64_t rows, int64_t depth, int64_t columns,
                bool accumulates = false) const {
    for (int64_t j = 0; j < columns && rows > 0; j += kernels_.panel) {
      kernels_.multiply_floats({.rows = rows,
                                .columns = std::min(kernels_.panel, columns - j),
                                .depth = depth,
                                .a = left.data,
                                .a_pitch = left.row,
                                .b = memory_ + j * rows_,
                                .b_pitch = kernels_.panel,
                                .c = floats(result) + j,
                                .c_pitch = result.row / 4,
                                .accumulates = accumulates});
    }
  }

 private:
  const Kernels& kernels_;
  float* const memory_;
  int64_t rows_ = 0;
};

// One thread's work on heads of keys, each with all the heads of queries that share it.
class GradientBands {
 public:
  static Size scratch_floats(const AttentionGradientStep& step) {
    const Size pitch = aligned(step.key.shape[2], kMaxPanel) + 16;
    const Size side = aligned(max(step.key.shape[3], step.value.shape[3]), kMaxPanel);
    return pitch * (side * 3 + (3 * kGradientBand + 2)) + side * (2 * kGradientBand);
  }

  GradientBands(const Frame& frame, const AttentionGradientStep& step, float* scratch)
      : frame_(frame),
        kernels_(frame.kernels),
        step_(step),
        weigher_(frame, step.scoring),
        depth_(frame(step.key.shape[3])),
        width_(frame(step.value.shape[3])),
        pitch_(round_up(frame(step.key.shape[2]), kMaxPanel) + 16),
        side_(round_up(std::max(depth_, width_), kMaxPanel)),
        unused_(scratch) {}

  void run(int64_t batch, int64_t group) {
    const Lines keys = at(step_.key, batch, group), values = at(step_.value, batch, group);
    const int64_t capacity = frame_(step_.key.shape[2]), rows = frame_(step_.query.shape[2]);
    keys_ = weigher_.keys(batch);
    key_columns_.fill({keys.data, keys.column, keys.row}, depth_, keys_);
    value_columns_.fill({values.data, values.column, values.row}, width_, keys_);
    key_rows_.fill(keys, keys_, depth_);
    of_keys_ = at(step_.of_key, batch, group);
    of_values_ = at(step_.of_value, batch, group);
    fill_rows(of_keys_, capacity, depth_, 0);
    fill_rows(of_values_, capacity, width_, 0);
    const int64_t sharing = frame_(step_.query.shape[1]) / frame_(step_.key.shape[1]);
    for (int64_t head = group * sharing; head < (group + 1) * sharing; ++head) {
      for (int64_t first = 0; first < rows; first += kGradientBand)
        run_band(batch, head, first, std::min(kGradientBand, rows - first));
    }
  }

 private:
  static Lines as_lines(float* data, int64_t pitch) {
    return {reinterpret_cast<char*>(data), pitch * 4, 4};
  }
  static void fill_rows(Lines lines, int64_t rows, int64_t columns, float value) {
    for (; rows > 0; --rows, lines.data += lines.row) std::fill_n(floats(lines), columns, value);
  }
  float* take(int64_t count) { return std::exchange(unused_, unused_ + count); }
  Lines at(const View& x, int64_t batch, int64_t head, int64_t row = 0) const {
    return Heads(frame_, x).at(batch, head, row);
  }

  void run_band(int64_t batch, int64_t head, int64_t first, int64_t count) {
    const Lines queries = at(step_.query, batch, head, first),
                given = at(step_.cotangent, batch, head, first);
    const int64_t span = weigher_.seen(first + count - 1, keys_);
    for (int64_t i = 0; i < count; ++i) {
      kernels_.scale(floats(queries) + i * queries.row / 4, step_.scoring.early_scale(),
                     scaled_ + i * side_, depth_);
    }
    key_columns_.multiply(as_lines(weights_, pitch_), as_lines(scaled_, side_), count, depth_,
                          span);
    value_columns_.multiply(as_lines(of_scores_, pitch_), given, count, width_, span);
    for (int64_t i = 0; i < count; ++i)
      pull_back_row({batch, head, first + i, weigher_.seen(first + i, keys_)}, i, span);
    key_rows_.multiply(at(step_.of_query, batch, head, first), as_lines(of_scores_, pitch_), count,
                       span, depth_);
    add_transposed_product(of_keys_, of_scores_, queries, count, span, depth_);
    add_transposed_product(of_values_, weights_, given, count, span, width_);
  }

  // Turns row i of the band's scores into weights, and the cotangent of those into that of the
  // scores.
  void pull_back_row(const Weigher::Row& row, int64_t i, int64_t span) const {
    float *const weights = weights_ + i * pitch_, *const cotangent = of_scores_ + i * pitch_;
    const std::optional<float> total = weigher_.exponentiate(row, weights, spare_rows_, pitch_);
    const int64_t seen = total ? row.seen : 0;
    if (total && !(*total > 0)) fill_rows(of_values_, keys_, width_, NAN);
    kernels_.scale(weights, 1 / total.value_or(1), weights, seen);
    kernels_.softmax_gradient(weights, weigher_.visible(row, spare_rows_), step_.scoring.scale,
                              cotangent, seen);
    std::fill(weights + seen, weights + span, 0.f);
    std::fill(cotangent + seen, cotangent + span, 0.f);
  }

  void add_transposed_product(Lines result, float* band, Lines right, int64_t count, int64_t span,
                              int64_t columns) {
    const Lines left = as_lines(transposed_, kGradientBand);
    kernels_.transpose(left, {reinterpret_cast<char*>(band), 4, pitch_ * 4}, span, count);
    band_rows_.fill(right, count, columns);
    band_rows_.multiply(result, left, span, count, columns, /*accumulates=*/true);
  }

  const Frame& frame_;
  const Kernels& kernels_;
  const AttentionGradientStep& step_;
  const Weigher weigher_;
  const int64_t depth_, width_, pitch_, side_;

  float* unused_;
  float* const weights_ = take(kGradientBand * pitch_);
  float* const of_scores_ = take(kGradientBand * pitch_);
  float* const transposed_ = take(kGradientBand * pitch_);
  float* const spare_rows_ = take(2 * pitch_);
  float* const scaled_ = take(kGradientBand * side_);
  ScratchPanels key_columns_{kernels_, take(side_*pitch_)},
      value_columns_{kernels_, take(side_*pitch_)};
  ScratchPanels key_rows_{kernels_, take(side_*pitch_)},
      band_rows_{kernels_, take(kGradientBand*side_)};

  int64_t keys_ = 0;
  Lines of_keys_ = {}, of_values_ = {};
};

void AttentionGradientStep::operator()(const Frame& frame) const {
  const int64_t groups = frame(key.shape[1]);
  if (groups == 0) return;
  const int64_t scores =
      frame(query.shape[1]) / groups * frame(query.shape[2]) * frame(key.shape[2]);
  const int64_t cost = 200 + scores * (frame(key.shape[3]) + frame(value.shape[3])) / 20;
  frame.team.run(frame(key.shape[0]) * groups, cost, [&](Share& share) {
    GradientBands own(frame, *this, frame.scratch(share));
    for (int64_t task; share.take(task);) own.run(task / groups, task % groups);
  });
}

void lower_attention_gradient(Lowering& lowering, const Node& node) {
  const auto operand = [&](size_t i) {
    return lowering.staged(lowering.operand(node, i), ffi::float32, 1);
  };
  // A cotangent lies as its operand does, since it mostly goes back through the same transposes.
  const auto result = [&](size_t i) {
    const View& x = lowering.operand(node, i);
    const Axes order = memory_order(x);
    const View made =
        lowering.plan.allocate(ffi::float32, x.shape, order.back() == 3 ? order : Axes());
    lowering.define(node, made, i);
    return made;
  };
  const AttentionGradientStep step{operand(0), operand(1), operand(2), operand(3),
                                   result(0),  result(1),  result(2),  Scoring(lowering, node, 4)};
  std::vector<View> uses = step.scoring.uses();
  uses.insert(uses.end(), {step.query, step.key, step.value, step.cotangent, step.of_query,
                           step.of_key, step.of_value});
  lowering.plan.add(node.op, uses, step, GradientBands::scratch_floats(step) * sizeof(float));
}

constexpr Operation kAttentionGradientOperations[] = {
    {.name = "attention_gradient",
     .lower = lower_attention_gradient,
     .decline = unless_float,
     .strided_operands = 0b110000},
};

}  // namespace

Operations attention_gradient_operations() { return kAttentionGradientOperations; }

}  // namespace tenon::cpu
