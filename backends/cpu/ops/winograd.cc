#include "backends/cpu/ops/winograd.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/changing_filters.h"
#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kMostTiles = 30;  // In a task.
constexpr int64_t kMostPoints = 36, kLargestSide = 4;
constexpr int64_t kTilesAtOnce = 6;  // Between the last transform and the epilogue.
constexpr int64_t kMostTransformedBytes = 20 << 20;
// Weights below this are so far from infinity that no transform of them, or product, can reach it.
constexpr float kModerateWeight = 1e12f;

// Floats from one point's matrix to the next. The extra line spreads them over the cache's sets.
constexpr int64_t point_pitch(int64_t rows, int64_t columns) {
  return (divide_up(rows * columns, 16) | 1) * 16;
}

// A thread's scratch memory holds the transformed image, the sums at each point, a few results, the
// plain product's own, and a pixel of zeros. Their starts are in floats.
struct WinogradStep {
  void operator()(const Frame& frame) const;

  int64_t points() const { return (method->side + 2) * (method->side + 2); }
  int64_t depth() const { return round_up(channels, 16); }
  int64_t sums_start() const { return points() * point_pitch(kMostTiles, depth()); }
  int64_t results_start() const {
    return sums_start() + points() * point_pitch(kMostTiles, kMaxPanel);
  }
  int64_t plain_start() const {
    return results_start() + kTilesAtOnce * kLargestSide * kLargestSide * kMaxPanel;
  }

  const WinogradKernels* method;
  Window window;
  int64_t channels, features;
  View transformed;  // [panels, points, channels, pitch]
  int64_t pitch;
  View magnitudes;  // For each pixel of the image, their sum over its channels.
  Product plain;
  Size plain_bytes;
  std::optional<View> weight_totals = {};  // Of the magnitudes in each block of changing filters.
};

// One thread's work on blocks of tiles.
class WinogradWorker {
 public:
  WinogradWorker(const WinogradStep& step, const Frame& frame, const Product::Call& plain,
                 float* scratch)
      : step_(step),
        frame_(frame),
        plain_(plain),
        sliding_(step.window.at(frame)),
        side_(step.method->side),
        image_(scratch),
        sums_(scratch + step.sums_start()),
        results_(scratch + step.results_start()),
        plain_scratch_(scratch + step.plain_start()),
        zeros_(reinterpret_cast<char*>(plain_scratch_) + frame(step.plain_bytes)) {
    std::fill_n(zeros_, step.channels * sizeof(float), 0);
    if (const std::optional<View>& totals = step.weight_totals) {
      has_moderate_weights_ = frame.kernels.fold(Fold::kSum, frame.data<float>(*totals),
                                                 frame(totals->count())) < kModerateWeight;
    }
  }

  // Makes these the tiles that `compute` works on.
  void transform_image(int64_t first, int64_t count) {
    const Window::Slide &y = sliding_.y, &x = sliding_.x;
    const int64_t across = divide_up(x.output, side_), down = divide_up(y.output, side_);
    count_ = count;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = (first + i) / across, item = row / down;
      const int64_t top = row % down * side_, left = (first + i) % across * side_;
      const char* const image = sliding_.image + item * sliding_.batch_step;
      const float* const magnitudes =
          frame_.data<float>(step_.magnitudes) + item * y.input * x.input;
      const float* pixels[kMostPoints];
      float under[kLargestSide + 2][kLargestSide + 2];
      for (int64_t j = 0, point = 0; j < side_ + 2; ++j) {
        for (int64_t k = 0; k < side_ + 2; ++k, ++point) {
          const int64_t at_y = y.at(top, j), at_x = x.at(left, k);
          const bool is_inside = y.covers(at_y) && x.covers(at_x);
          pixels[point] = reinterpret_cast<const float*>(
              is_inside ? image + at_y * y.step + at_x * x.step : zeros_);
          under[j][k] = is_inside ? magnitudes[at_y * x.input + at_x] : 0;
        }
      }
      Tile& tile = tiles_[i];
      tile = {.pixel = (item * y.output + top) * x.output + left,
              .height = std::min(side_, y.output - top),
              .width = std::min(side_, x.output - left),
              .ends_row = left + side_ >= x.output};
      tile.is_even = has_moderate_weights_ && is_even(tile, under);
      step_.method->transform_image(pixels, step_.channels, image_ + i * step_.depth(),
                                    point_pitch(count, step_.depth()));
    }
  }

  // The features of one panel.
  void compute(int64_t panel) const {
    const int64_t column = panel * step_.pitch;
    const int64_t columns = std::min(step_.pitch, step_.features - column);
    multiply(panel, columns);
    for (int64_t first = 0, end = 1; first < count_; first = end++) {
      while (end < std::min(count_, first + kTilesAtOnce) && !tiles_[end - 1].ends_row &&
             tiles_[end].is_even == tiles_[first].is_even)
        ++end;
      const Tile& last = tiles_[end - 1];
      const int64_t width = last.pixel + last.width - tiles_[first].pixel;
      if (last.is_even) {
        finish(first, end, width, column, columns);
      } else {
        convolve_plainly(tiles_[first], width, column, columns);
      }
    }
  }

 private:
  struct Tile {
    int64_t pixel;  // Its first, in the result.
    int64_t height, width;
    bool ends_row;
    bool is_even = false;
  };

  // The method mixes all the pixels under a tile and all the taps, so each result's error follows
  // their magnitudes, and not those of its own terms. That is as good only if they are finite, no
  // window is far fainter than the whole, and no pixel outweighs the rest.
  bool is_even(const Tile& tile, const float (&under)[kLargestSide + 2][kLargestSide + 2]) const {
    constexpr float kLargest = 1e20f, kMostContrast = 32, kGreatestShare = 0.75f;
    float total = 0, brightest = 0, faintest = INFINITY, triples[kLargestSide + 2][kLargestSide];
    for (int64_t j = 0; j < side_ + 2; ++j) {
      const float* const row = under[j];
      for (int64_t k = 0; k < side_; ++k) triples[j][k] = row[k] + row[k + 1] + row[k + 2];
      total += triples[j][0] + (side_ == kLargestSide ? triples[j][3] : row[3]);
      float most = row[0];
      for (int64_t k = 1; k < side_ + 2; ++k) most = std::max(most, row[k]);
      brightest = std::max(brightest, most);
    }
    for (int64_t j = 0; j < tile.height; ++j) {
      for (int64_t k = 0; k < tile.width; ++k) {
        faintest = std::min(faintest, triples[j][k] + triples[j + 1][k] + triples[j + 2][k]);
      }
    }
    return total < kLargest && total <= kMostContrast * faintest &&
           brightest <= kGreatestShare * total;
  }

  void multiply(int64_t panel, int64_t columns) const {
    const int64_t matrix = step_.channels * step_.pitch;
    PanelProduct job{.rows = count_,
                     .columns = columns,
                     .depth = step_.channels,
                     .a = reinterpret_cast<const char*>(image_),
                     .a_pitch = step_.depth() * 4,
                     .b = frame_.data<float>(step_.transformed) + panel * step_.points() * matrix,
                     .b_pitch = step_.pitch,
                     .c = sums_,
                     .c_pitch = step_.pitch};
    for (int64_t point = 0; point < step_.points(); ++point) {
      job.upcoming = job.b + matrix;
      frame_.kernels.multiply_floats(job);
      job.a += point_pitch(count_, step_.depth()) * 4;
      job.b += matrix;
      job.c += point_pitch(count_, step_.pitch);
    }
  }

  // For neighbours in a row of tiles, which are `width` pixels wide together.
  void finish(int64_t first, int64_t end, int64_t width, int64_t column, int64_t columns) const {
    const Epilogue::Call& epilogue = plain_.epilogue();
    const int64_t corner = tiles_[first].pixel, image_width = sliding_.x.output;
    float* const in_result = epilogue.sums(corner, column);
    float* const out = in_result ? in_result : results_;
    const int64_t out_pixel = in_result ? epilogue.pitch() : kMaxPanel;
    const int64_t out_row = (in_result ? image_width : width) * out_pixel;
    for (int64_t i = first; i < end; ++i) {
      const Tile& tile = tiles_[i];
      step_.method->transform_sums({.sums = sums_ + i * step_.pitch,
                                    .pitch = point_pitch(count_, step_.pitch),
                                    .features = columns,
                                    .height = tile.height,
                                    .width = tile.width,
                                    .inline_stages = epilogue.inline_stages(tile.pixel, column),
                                    .image_width = image_width,
                                    .out = out + (tile.pixel - corner) * out_pixel,
                                    .out_row = out_row,
                                    .out_pixel = out_pixel});
    }
    for (int64_t row = 0; row < tiles_[first].height; ++row) {
      const int64_t pixel = corner + row * image_width;
      epilogue.finish_rest(out + row * out_row, out_pixel, pixel, column, width, columns);
      epilogue.run_chain(pixel, column, width, columns);
    }
  }

  void convolve_plainly(const Tile& first, int64_t width, int64_t column, int64_t columns) const {
    constexpr int64_t kTaps = 9;
    const char* table[kTilesAtOnce * kLargestSide * kTaps];
    const Product::Part part{.left = {.windows = table, .a_pitch = kTaps, .taps = kTaps},
                             .depth = step_.channels,
                             .right = frame_.data(step_.plain.weights().view)};
    for (int64_t row = 0; row < first.height; ++row) {
      const int64_t pixel = first.pixel + row * sliding_.x.output;
      sliding_.locate(pixel, width, zeros_, table);
      plain_.run({.row = pixel, .rows = width, .column = column, .columns = columns}, part,
                 plain_scratch_);
    }
  }

  const WinogradStep& step_;
  const Frame& frame_;
  const Product::Call& plain_;
  const Window::Call sliding_;
  const int64_t side_;
  float *const image_, *const sums_, *const results_, *const plain_scratch_;
  char* const zeros_;
  bool has_moderate_weights_ = true;
  Tile tiles_[kMostTiles];
  int64_t count_ = 0;
};

void WinogradStep::operator()(const Frame& frame) const {
  const Window::Call sliding = window.at(frame);
  const Window::Slide &y = sliding.y, &x = sliding.x;
  const int64_t batch = frame(window.image().shape[0]), threads = frame.team.size();
  const int64_t tiles =
      batch * divide_up(y.output, method->side) * divide_up(x.output, method->side);
  if (tiles == 0) return;
  frame.team.for_each(batch * y.input, x.input * (2 + channels / 32), [&](int64_t row) {
    const char* const pixels =
        sliding.image + row / y.input * sliding.batch_step + row % y.input * y.step;
    frame.kernels.sum_magnitudes(reinterpret_cast<const float*>(pixels), x.step / 4, x.input,
                                 channels, frame.data<float>(magnitudes) + row * x.input);
  });

  // Threads divide the tiles, unless those are so few that the weights would be read too often.
  const int64_t panels = divide_up(features, pitch);
  int64_t blocks = divide_up(tiles, kMostTiles);
  if (blocks >= threads || panels < threads) blocks = std::min(round_up(blocks, threads), tiles);
  const Product::Call call(plain, frame);
  const int64_t nanoseconds = points() * (tiles / blocks + 4) * channels * pitch / 64;
  frame.team.run(blocks * panels, nanoseconds, [&](Share& share) {
    WinogradWorker worker(*this, frame, call, frame.scratch(share));
    int64_t transformed_block = -1;
    for (int64_t task; share.take(task);) {
      const int64_t block = task / panels, first = block * tiles / blocks;
      if (block != transformed_block) {
        worker.transform_image(first, (block + 1) * tiles / blocks - first);
      }
      transformed_block = block;
      worker.compute(task % panels);
    }
  });
}

View transformed_filters(Plan& plan, const WinogradStep& step, const View& filters) {
  constexpr int64_t kChannelsAtOnce = 8;
  const int64_t channels = step.channels, features = step.features, pitch = step.pitch;
  const auto bytes = [&](int axis) { return fixed(filters.strides[axis]) * filters.width(); };
  const Lines first{const_cast<char*>(plan.constant_data(filters)), bytes(2), bytes(3)};
  const int64_t tap_step = bytes(1);
  const auto fill = [=, &kernels = plan.kernels(), method = step.method,
                     element = *element_of(filters.dtype)](char* to, int64_t panel) {
    for (int64_t channel = 0; channel < channels; channel += kChannelsAtOnce) {
      alignas(64) float taps[9 * kChannelsAtOnce * kMaxPanel];
      const int64_t rows = std::min(kChannelsAtOnce, channels - channel);
      Lines from = first;
      from.data += channel * from.row + panel * pitch * from.column;
      for (int64_t tap = 0; tap < 9; ++tap, from.data += tap_step) {
        kernels.pack(from, element, rows, std::min(pitch, features - panel * pitch),
                     taps + tap * rows * pitch, pitch);
      }
      method->transform_filters(taps, rows * pitch, reinterpret_cast<float*>(to) + channel * pitch,
                                channels * pitch);
    }
  };
  const int64_t panel_bytes = step.points() * channels * pitch * 4;
  return {.dtype = ffi::uint8,
          .buffer = plan.reserve_weights(divide_up(features, pitch), panel_bytes, fill)};
}

void transform_each_call(Plan& plan, WinogradStep& step, const View& filters) {
  const int64_t pitch = step.pitch, matrix = step.channels * pitch, panel = step.points() * matrix;
  const View transformed = plan.allocate(ffi::float32, {divide_up(step.features, pitch), panel});
  const View totals = plan.allocate(ffi::float32, {block_count(filters, pitch)});
  for_each_block(plan, "transform filters", filters, pitch, {transformed, totals},
                 [=, method = step.method](const Frame& frame, const FilterBlock& block) {
                   const int64_t count = block.channels * pitch;
                   frame.kernels.sum_magnitudes(block.taps, 0, 1, 9 * count,
                                                frame.data<float>(totals) + block.index);
                   method->transform_filters(
                       block.taps, count,
                       frame.data<float>(transformed) + block.panel * panel + block.channel * pitch,
                       matrix);
                 });
  step.transformed = transformed;
  step.weight_totals = totals;
}

bool are_moderate(const Plan& plan, const View& filters) {
  const View stored = permuted(filters, memory_order(filters));
  if (filters.dtype != ffi::float32 || !stored.is_dense()) {
    return std::ranges::all_of(constant_floats(plan, stored),
                               [](float weight) { return std::abs(weight) < kModerateWeight; });
  }
  float total = 0;
  plan.kernels().sum_magnitudes(reinterpret_cast<const float*>(plan.constant_data(stored)), 0, 1,
                                fixed(stored.count()), &total);
  return total < kModerateWeight;
}

}  // namespace

const WinogradKernels* choose_winograd(const Plan& plan, const Window& window,
                                       const Weights& weights, const View& filters) {
  constexpr int64_t kFewestChannels = 16;
  const std::vector<Window::Axis>& axes = window.axes();
  const auto is_plain = [](const Window::Axis& axis) {
    return axis.extent == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (axes.size() != 2 || !std::ranges::all_of(axes, is_plain)) return nullptr;
  if (weights.format != &kFloats || !weights.is_packed || filters.shape[0] != 1) return nullptr;
  const int64_t channels = fixed(filters.shape[2]);
  if (channels < kFewestChannels) return nullptr;

  // In cycles: two multiplications of vectors in each, and weights that come from a far cache.
  const auto lanes = static_cast<double>(plan.kernels().lanes);
  const double features =
      static_cast<double>(round_up(fixed(filters.shape[3]), plan.kernels().lanes));
  const double matrix = static_cast<double>(channels) * features;
  const bool changes = are_changing(plan, filters);
  const auto cost = [&](double side, double points, double transform) {
    const double tiles = window.image().shape[0].guess() *
                         std::ceil(axes[0].output.guess() / side) *
                         std::ceil(axes[1].output.guess() / side);
    const double vectors = (static_cast<double>(channels) + features) / lanes;
    return points * (tiles * (matrix / (2 * lanes) + vectors * transform) +
                     matrix * (changes && side > 1 ? 1.2 : 0.4));
  };
  const WinogradKernels* best = nullptr;
  double least = 0.85 * cost(1, 9, 0);
  for (const WinogradKernels& method : plan.kernels().winograd) {
    const auto side = static_cast<double>(method.side);
    const double points = (side + 2) * (side + 2), cycles = cost(side, points, 5);
    if (cycles >= least || points * matrix * 4 > kMostTransformedBytes) continue;
    best = &method;
    least = cycles;
  }
  return best && (changes || are_moderate(plan, filters)) ? best : nullptr;
}

void add_winograd(Plan& plan, const WinogradKernels& method, const Window& window,
                  const View& filters, const Product& plain) {
  const View& image = window.image();
  WinogradStep step{
      .method = &method,
      .window = window,
      .channels = fixed(filters.shape[2]),
      .features = fixed(filters.shape[3]),
      .pitch = plain.weights().pitch,
      .magnitudes = plan.allocate(ffi::float32, Shape(image.shape.begin(), image.shape.end() - 1)),
      .plain = plain,
      .plain_bytes = plain.scratch_bytes()};
  std::vector<View> uses = plain.uses();
  if (are_changing(plan, filters)) {
    transform_each_call(plan, step, filters);
    uses.push_back(*step.weight_totals);
  } else {
    step.transformed = transformed_filters(plan, step, filters);
  }
  uses.insert(uses.end(), {image, step.transformed, step.magnitudes});
  plan.add("conv f32 by Winograd's method", uses, step,
           step.plain_bytes + (step.plain_start() + step.channels) * 4);
}

}  // namespace tenon::cpu
