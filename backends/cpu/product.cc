#include "backends/cpu/product.h"

#include <algorithm>

#include "backends/cpu/machine.h"

namespace tenon::cpu {
namespace {

// With more rows than this, it pays to widen or to pack weights first.
constexpr int64_t kFewRows = 4, kFewStridedRows = 12;

// A stretch of a panel, and the next that is being fetched, take half of the cache.
int64_t stretch_bytes() { return cache_bytes() / 4; }

}  // namespace

Tiling::Tiling(const Frame& frame, int64_t batches, int64_t rows, int64_t columns, int64_t depth)
    : rows_(rows), columns_(columns), strips_(divide_up(columns, kStrip)) {
  const int64_t threads = frame.team.size(), tile = frame.kernels.tile_rows;
  // A band of rows stays in the cache while the panels pass over it.
  const int64_t tallest =
      std::clamp(cache_bytes() * 3 / 8 / (4 * depth + 1), kMaxRows / 2, kMaxRows);
  bands_ = std::max<int64_t>(1, divide_up(rows, tallest));
  // Threads divide the larger operand, and then whatever else it takes to keep them all busy.
  const int64_t per_band = std::max<int64_t>(1, batches * strips_);
  if (batches == 1 && (bands_ > 1 || rows > columns)) bands_ = round_up(bands_, threads);
  if (threads > 1 && per_band * bands_ % threads != 0)
    bands_ = std::max(bands_, divide_up(4 * threads, per_band));
  height_ = std::max(2 * tile, round_up(divide_up(rows, bands_), tile));
  bands_ = divide_up(rows, height_);
  tasks = batches * bands_ * strips_;
  nanoseconds = 30 + (std::min(rows, height_) + 4) * std::min(columns, kStrip) * depth /
                         (4 * frame.kernels.lanes);
}

Patch Tiling::operator[](int64_t task) const {
  const int64_t band = task / strips_, row = band % bands_ * height_,
                column = task % strips_ * kStrip;
  return {band / bands_, row, std::min(height_, rows_ - row), column,
          std::min(kStrip, columns_ - column)};
}

std::vector<Tensor> Product::uses() const {
  std::vector<Tensor> all = epilogue_.uses();
  all.push_back(weights_.tensor);
  return all;
}

int64_t Product::scratch_bytes() const {
  if (weights_.form == Weights::Form::kPacked) return 0;
  if (weights_.form == Weights::Form::kStrided) return stretch_bytes();
  const int64_t depth = weights_.panel_bytes / weights_.block_bytes() * weights_.narrow.block;
  return std::max(stretch_bytes() + weights_.narrow.block * weights_.pitch * 4,
                  kFewRows * depth * 4);
}

// The rows of a panel that are multiplied at a time.
int64_t Product::stretch(int64_t pitch, int64_t rows) const {
  // What is widened or packed for only a few rows should not leave the first-level cache.
  const bool is_brief = weights_.form != Weights::Form::kPacked && rows <= 4 * kFewStridedRows;
  const int64_t count = (is_brief ? 32 << 10 : stretch_bytes()) / (4 * pitch);
  return weights_.form == Weights::Form::kNarrow ? round_up(count, weights_.narrow.block) : count;
}

void Product::point_at_weights(const Frame& frame, const char* right, int64_t column, int64_t first,
                               int64_t count, float* scratch, PanelProduct& job) const {
  const Kernels& kernels = frame.kernels;
  if (weights_.form == Weights::Form::kStrided) {
    const Shape& strides = weights_.tensor.strides;
    const int64_t row_step = frame(strides.end()[-2]), column_step = frame(strides.back());
    job.b = reinterpret_cast<const float*>(right) + first * row_step + column * column_step;
    job.b_pitch = row_step;
    if (column_step == 1 && job.columns % kernels.lanes == 0 &&
        (job.rows <= kFewStridedRows || row_step == job.columns))
      return;
    job.b_pitch = round_up(job.columns, kernels.lanes);
    kernels.pack({std::exchange(job.b, scratch), row_step, column_step}, count, job.columns,
                 scratch, job.b_pitch);
    return;
  }
  const char* const panel = right + column / weights_.pitch * weights_.panel_bytes;
  job.b_pitch = weights_.pitch;
  if (weights_.form == Weights::Form::kPacked) {
    job.b = reinterpret_cast<const float*>(panel) + first * weights_.pitch;
    job.upcoming = job.b + count * weights_.pitch;
  } else {
    kernels.widen(weights_.narrow, panel + first / weights_.narrow.block * weights_.block_bytes(),
                  count, scratch);
    job.b = scratch;
  }
}

void Product::run(const Frame& frame, const Patch& patch, const PanelProduct& left,
                  const char* right, int64_t first_row, int64_t first_column,
                  float* scratch) const {
  const Kernels& kernels = frame.kernels;
  const int64_t row = first_row + patch.row, end = patch.column + patch.columns;
  const bool is_streamed = weights_.form == Weights::Form::kNarrow && patch.rows <= kFewRows;
  PanelProduct whole = left;
  whole.rows = patch.rows;
  whole.c_pitch = epilogue_.pitch(frame);
  if (is_streamed && left.depth % weights_.narrow.block != 0) {
    whole.a = scratch;
    whole.a_pitch = whole.depth = round_up(left.depth, weights_.narrow.block);
    std::fill_n(scratch, patch.rows * whole.depth, 0.f);
    for (int64_t i = 0; i < patch.rows; ++i)
      std::copy_n(left.a + i * left.a_pitch, left.depth, scratch + i * whole.depth);
  }

  // A stretch is several whole taps, or an even part of one.
  const int64_t longest = stretch(kernels.panel, patch.rows);
  const bool is_cut = left.depth > longest;
  const int64_t depth_step = !is_cut || weights_.form == Weights::Form::kNarrow
                                 ? longest
                                 : divide_up(left.depth, divide_up(left.depth, longest));
  const int64_t tap_step =
      is_cut || left.taps == 1 ? 1 : longest / std::max<int64_t>(1, left.depth);

  for (int64_t column = patch.column; column < end; column += kernels.panel) {
    PanelProduct job = whole;
    job.columns = std::min(kernels.panel, end - column);
    job.c = epilogue_.target(frame, row, first_column + column);
    if (is_streamed) {
      job.b =
          reinterpret_cast<const float*>(right + column / weights_.pitch * weights_.panel_bytes);
      epilogue_.request(frame, row, first_column + column, job);
      kernels.multiply_narrow(weights_.narrow, job);
      continue;
    }
    for (int64_t tap = 0; tap < left.taps; tap += tap_step) {
      for (int64_t k = 0; k == 0 || k < left.depth; k += depth_step) {
        job.taps = std::min(tap_step, left.taps - tap);
        job.depth = std::min(depth_step, left.depth - k);
        job.a_offset = left.a_offset + k;
        if (left.windows) job.windows = left.windows + tap;
        point_at_weights(frame, right, column, tap * left.depth + k, job.taps * job.depth, scratch,
                         job);
        if (tap + job.taps == left.taps && k + job.depth == left.depth)
          epilogue_.request(frame, row, first_column + column, job);
        kernels.multiply(job);
        job.accumulates = true;
      }
    }
  }
  epilogue_.finish(frame, row, first_column + patch.column, patch.rows, patch.columns);
}

}  // namespace tenon::cpu
