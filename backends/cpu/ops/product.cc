#include "backends/cpu/ops/product.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/machine.h"

namespace tenon::cpu {
namespace {

using Panels = ProductFormat::Panels;

// With more rows than this, it pays to widen or to pack weights first.
constexpr int64_t kFewRows = 4, kFewStridedRows = 12;

// A thread's scratch memory holds the sums of a patch, and then a stretch of a panel.
constexpr int64_t kSumWords = Tiling::kMaxRows * Tiling::kStrip;

// A stretch is the rows of a panel that are multiplied at a time. It, and the next that is being
// fetched, take half of the cache.
int64_t stretch_bytes() { return cache_bytes() / 4; }

// A constant zero point lies in the model's file, where it need not be aligned.
int32_t zero_at(const Frame& frame, const View& zeros, int64_t index) {
  int32_t zero;
  std::memcpy(&zero, frame.data(zeros) + index * frame(zeros.strides[0]) * 4, sizeof zero);
  return zero;
}

}  // namespace

Tiling::Tiling(const Frame& frame, int64_t batches, int64_t rows, int64_t columns, int64_t words)
    : rows_(rows), columns_(columns), strips_(divide_up(columns, kStrip)) {
  const int64_t threads = frame.team.size(), tile = frame.kernels.tile_rows;
  // A band of rows stays in the cache while the panels pass over it.
  const int64_t tallest =
      std::clamp(cache_bytes() * 3 / 8 / (4 * words + 1), kMaxRows / 2, kMaxRows);
  bands_ = std::max<int64_t>(1, divide_up(rows, tallest));
  // Threads divide the larger operand, and then whatever else it takes to keep them all busy.
  const int64_t per_band = std::max<int64_t>(1, batches * strips_);
  if (batches == 1 && (bands_ > 1 || rows > columns)) bands_ = round_up(bands_, threads);
  if (threads > 1 && per_band * bands_ % threads != 0)
    bands_ = std::max(bands_, divide_up(4 * threads, per_band));
  height_ = std::max(2 * tile, round_up(divide_up(rows, bands_), tile));
  bands_ = divide_up(rows, height_);
  tasks = batches * bands_ * strips_;
  nanoseconds = 30 + (std::min(rows, height_) + 4) * std::min(columns, kStrip) * words /
                         (4 * frame.kernels.lanes);
}

Patch Tiling::operator[](int64_t task) const {
  const int64_t band = task / strips_, row = band % bands_ * height_,
                column = task % strips_ * kStrip;
  return {.batch = band / bands_,
          .row = row,
          .rows = std::min(height_, rows_ - row),
          .column = column,
          .columns = std::min(kStrip, columns_ - column)};
}

std::vector<View> Product::uses() const {
  std::vector<View> all = epilogue_.uses();
  all.push_back(weights_.view);
  if (zeros_) all.push_back(zeros_->left);
  if (zeros_ && zeros_->right) all.push_back(*zeros_->right);
  return all;
}

Size Product::scratch_bytes() const {
  const ProductFormat& format = *weights_.format;
  Size words = kSumWords;
  if (!weights_.is_packed && format.is_integer) {
    words = words + (ceil_div(weights_.view.shape.end()[-2], 4) + 1) * Tiling::kStrip;
  } else if (!weights_.is_packed || format.panels == Panels::kWidened) {
    words =
        words + (stretch_bytes() / 4 + weights_.narrow.block * Tiling::kStrip) * format.per_word;
  }
  return words * sizeof(float);
}

std::string Product::kind(std::string_view operation) const {
  return std::string(operation) + " " + weights_.format->name;
}

// One panel's share of a patch.
struct Product::Call::Panel {
  const Part& part;
  PanelProduct job;  // Over the whole depth, and without its weights and its result.
  int64_t column;    // In the part's weights.
  int64_t result_row, result_column;
  float* scratch;

  const float* packed(const Weights& weights) const {
    return reinterpret_cast<const float*>(part.right +
                                          column / weights.pitch * weights.panel_bytes);
  }
};

Product::Call::Call(const Product& product, const Frame& frame)
    : product_(product),
      weights_(product.weights_),
      format_(*weights_.format),
      frame_(frame),
      epilogue_(product.epilogue_, frame) {}

int64_t Product::Call::words(int64_t depth) const {
  return divide_up(depth, format_.panels == Panels::kBlocks ? 4 : format_.per_word);
}

int64_t Product::Call::longest_stretch(int64_t rows) const {
  // What is widened or packed for only a few rows should not leave the first-level cache.
  const bool is_made_now = !weights_.is_packed || format_.panels == Panels::kWidened;
  const bool is_brief = is_made_now && rows <= 4 * kFewStridedRows;
  const int64_t bytes = is_brief ? 32 << 10 : stretch_bytes();
  return round_up(bytes / (4 * frame_.kernels.panel), weights_.narrow.block);
}

// Sets `b` to these rows of the panel, which it makes if they are not packed for the kernel.
void Product::Call::point_at_weights(const Panel& panel, int64_t first, int64_t count,
                                     PanelProduct& job) const {
  const Kernels& kernels = frame_.kernels;
  float* const made = panel.scratch + kSumWords;
  if (weights_.is_packed) {
    const float* const start = panel.packed(weights_);
    job.b_pitch = weights_.pitch;
    if (format_.panels == Panels::kWords) {
      job.b = start + first * weights_.pitch;
      job.upcoming = job.b + count * weights_.pitch;
    } else {
      kernels.widen(weights_.narrow, start, first, count, made);
      job.b = made;
    }
    return;
  }
  Lines from = frame_.lines(weights_.view);
  from.data = const_cast<char*>(panel.part.right) + first * format_.per_word * from.row +
              panel.column * from.column;
  const bool is_like_a_panel = &format_ == &kFloats && weights_.view.dtype == ffi::float32 &&
                               from.column == 4 && job.columns % kernels.lanes == 0;
  if (is_like_a_panel && (job.rows <= kFewStridedRows || from.row == 4 * job.columns)) {
    job.b = reinterpret_cast<const float*>(from.data);
    job.b_pitch = from.row / 4;
    return;
  }
  const int64_t all_rows = frame_(weights_.view.shape.end()[-2]);
  const int64_t rows = std::min(count * format_.per_word, all_rows - first * format_.per_word);
  job.b = made;
  job.b_pitch = round_up(job.columns, kernels.lanes);
  format_.pack(kernels, from, weights_.view.dtype, rows, job.columns, made, job.b_pitch);
}

void Product::Call::run_on_blocks(const Panel& panel, Multiply multiply) const {
  PanelProduct job = panel.job;
  job.b = panel.packed(weights_);
  job.narrow = &weights_.narrow;
  epilogue_.request(panel.result_row, panel.result_column, job);
  multiply(job);
}

void Product::Call::run_on_bytes(const Panel& panel, const int32_t* left_zeros) const {
  PanelProduct job = panel.job;
  const int64_t rows = job.taps * job.depth;
  point_at_weights(panel, 0, rows, job);
  ZeroPoints zeros{.left = left_zeros,
                   .right_sums = reinterpret_cast<const int32_t*>(job.b + rows * job.b_pitch),
                   .terms = job.taps * panel.part.depth};
  int32_t right_zeros[Tiling::kStrip] = {};
  if (const std::optional<View>& right = product_.zeros_->right) {
    for (int64_t j = 0; j < job.columns; ++j) {
      right_zeros[j] =
          zero_at(frame_, *right, panel.result_column + j) - 128 * weights_.is_unsigned;
    }
    zeros.right = right_zeros;
  }
  int32_t common[Tiling::kStrip] = {};
  if (!zeros.right && product_.zeros_->has_one_left()) {
    const auto left = static_cast<uint32_t>(left_zeros[0]);
    for (int64_t j = 0; j < job.columns; ++j)
      common[j] = static_cast<int32_t>(-left * zeros.right_sums[j]);
    zeros.common = common;
  }
  job.zeros = &zeros;
  epilogue_.request(panel.result_row, panel.result_column, job);
  (frame_.kernels.*format_.multiply)(job);
}

void Product::Call::run_on_floats(const Panel& panel) const {
  const Kernels& kernels = frame_.kernels;
  const PanelProduct& whole = panel.job;
  // A stretch is several whole taps, or an even part of one.
  const int64_t longest = longest_stretch(whole.rows);
  const bool is_cut = whole.depth > longest;
  const int64_t depth_step =
      is_cut
          ? round_up(divide_up(whole.depth, divide_up(whole.depth, longest)), weights_.narrow.block)
          : longest;
  const int64_t tap_step = is_cut ? 1 : longest / std::max<int64_t>(1, whole.depth);

  PanelProduct job = whole;
  job.c = epilogue_.sums(panel.result_row, panel.result_column);
  job.c_pitch = job.c ? epilogue_.pitch() : Tiling::kStrip;
  if (!job.c) job.c = panel.scratch;
  for (int64_t tap = 0; tap < whole.taps; tap += tap_step) {
    for (int64_t k = 0; k == 0 || k < whole.depth; k += depth_step) {
      job.taps = std::min(tap_step, whole.taps - tap);
      job.depth = std::min(depth_step, whole.depth - k);
      job.a_offset = whole.a_offset + 4 * k;
      if (whole.windows) job.windows = whole.windows + tap;
      point_at_weights(panel, tap * whole.depth + k, job.taps * job.depth, job);
      const bool is_last = tap + job.taps == whole.taps && k + job.depth == whole.depth;
      if (is_last && (&format_ != &kBfloats || kernels.has_inline_epilogue)) {
        epilogue_.request_inline(panel.result_row, panel.result_column, job);
      } else if (is_last) {
        epilogue_.request(panel.result_row, panel.result_column, job);
      }
      (kernels.*format_.multiply)(job);
      job.accumulates = true;
    }
  }
}

void Product::Call::run(const Patch& patch, const Part& part, float* scratch) const {
  const Kernels& kernels = frame_.kernels;
  Panel panel{
      .part = part, .job = part.left, .result_row = part.first_row + patch.row, .scratch = scratch};
  panel.job.rows = patch.rows;
  panel.job.depth = round_up(part.depth, weights_.depth_multiple()) / format_.per_word;
  int32_t left_zeros[Tiling::kMaxRows];
  if (format_.is_integer && product_.zeros_->has_one_left()) {
    std::fill_n(left_zeros, patch.rows, zero_at(frame_, product_.zeros_->left, 0));
  } else if (format_.is_integer) {
    for (int64_t i = 0; i < patch.rows; ++i) {
      left_zeros[i] = zero_at(frame_, product_.zeros_->left, panel.result_row + i);
    }
  }
  const bool is_streamed = format_.panels == Panels::kWidened && patch.rows <= kFewRows &&
                           !part.left.windows && weights_.narrow.scale_bytes == 4;

  for (int64_t done = 0; done < patch.columns; done += kernels.panel) {
    panel.column = patch.column + done;
    panel.result_column = part.first_column + panel.column;
    panel.job.columns = std::min(kernels.panel, patch.columns - done);
    if (format_.is_integer) {
      run_on_bytes(panel, left_zeros);
    } else if (format_.panels == Panels::kBlocks) {
      run_on_blocks(panel, kernels.*format_.multiply);
    } else if (is_streamed) {
      run_on_blocks(panel, kernels.multiply_floats_by_narrow);
    } else {
      run_on_floats(panel);
    }
  }
  epilogue_.run_chain(panel.result_row, part.first_column + patch.column, patch.rows,
                      patch.columns);
}

}  // namespace tenon::cpu
