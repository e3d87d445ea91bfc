#include "backends/cpu/ops/window_fold.h"

#include <algorithm>

#include "backends/cpu/plan/constants.h"

namespace tenon::cpu {
namespace {

// Pixels are folded a multiple of the kernel's block at a time, and finished while their sums are
// in the first-level cache.
constexpr int64_t kFoldBlock = 8, kFoldSums = 4096, kLongestFoldTask = 256;

View integer_constant(Plan& plan, std::span<const std::byte> words) {
  const auto* const bytes = reinterpret_cast<const char*>(words.data());
  return plan.constant({bytes, bytes + words.size()}, ffi::int32, {std::ssize(words) / 4});
}

// For each feature, the first channel of its group; padded to whole vectors.
std::vector<int32_t> group_sources(int64_t groups, int64_t depth, int64_t features) {
  std::vector<int32_t> sources(round_up(groups * features, 16));
  for (int64_t i = 0; i < groups * features; ++i) {
    sources[i] = static_cast<int32_t>(i / features * depth);
  }
  return sources;
}

bool suits_byte_kernel(const Kernels& kernels, const Window& window,
                       std::span<const float> weights) {
  const std::vector<Window::Axis>& axes = window.axes();
  if (!kernels.convolve_bytes || axes.size() != 2) return false;
  const auto is_signed_byte = [](float weight) { return weight >= INT8_MIN && weight <= INT8_MAX; };
  return axes[0].extent == 3 && axes[1].extent == 3 && axes[1].stride <= 2 &&
         axes[1].dilation == 1 && std::ranges::all_of(weights, is_signed_byte);
}

View packed_byte_weights(Plan& plan, std::span<const float> weights, int64_t channels) {
  constexpr int64_t kSide = 3, kBlock = 64;
  std::vector<uint32_t> words(round_up(channels, kBlock) * (kSide + 1));
  for (int64_t channel = 0; channel < channels; ++channel) {
    uint32_t* const own = &words[channel / kBlock * kBlock * (kSide + 1) + channel % kBlock];
    for (int64_t tap = 0; tap < kSide * kSide; ++tap) {
      const auto weight =
          static_cast<uint32_t>(static_cast<int32_t>(weights[tap * channels + channel]));
      own[tap % kSide * kBlock] |= (weight & 0xff) << tap / kSide * 8;
      own[kSide * kBlock] += weight;
    }
  }
  return integer_constant(plan, std::as_bytes(std::span(words)));
}

}  // namespace

View foldable_image(Lowering& lowering, const View& x) {
  const bool is_read_as_it_is = x.dtype == ffi::bfloat16 || x.dtype == ffi::uint8;
  return lowering.staged(x, is_read_as_it_is ? x.dtype : ffi::float32, 1);
}

bool folds_windows(const Kernels& kernels, const Shape& filters) {
  const int64_t groups = fixed(filters[0]), features = fixed(filters[3]);
  const int64_t depth = filters[2].constant().value_or(0);
  if (depth == 1 && features == 1) return true;
  // From a whole vector of features on, a product wastes no lanes.
  if (groups == 1 || depth == 0 || features == 0 || features >= kernels.lanes) return false;
  const std::vector<int32_t> sources = group_sources(groups, depth, features);
  for (int64_t first = 0; first < groups * features; first += kernels.lanes) {
    const int64_t last = std::min(first + kernels.lanes, groups * features) - 1;
    if (sources[last] + depth - sources[first] > kernels.lanes) return false;
  }
  return true;
}

void add_folded_convolution(Lowering& lowering, const Window& window, const View& filters,
                            Epilogue epilogue) {
  Plan& plan = lowering.plan;
  const int64_t groups = fixed(filters.shape[0]), depth = fixed(filters.shape[2]),
                features = fixed(filters.shape[3]);
  const bool is_depthwise = depth == 1 && features == 1;
  const View image = is_depthwise ? foldable_image(lowering, window.image())
                                  : lowering.staged(window.image(), ffi::float32, 1);
  const View taps = permuted(filters, {1, 2, 0, 3});
  WindowFoldStep step{.window = {image, window.axes()},
                      .channels = groups * features,
                      .weights = plan.constant_data(taps) ? constant_copy(plan, taps, ffi::float32)
                                                          : copied(plan, lowering.computed(taps)),
                      .depth = depth,
                      .epilogue = std::move(epilogue)};
  if (!is_depthwise) {
    const std::vector<int32_t> sources = group_sources(groups, depth, features);
    step.sources = integer_constant(plan, std::as_bytes(std::span(sources)));
  }
  step.add_to(plan, is_depthwise ? "depthwise conv f32" : "conv f32 in small groups");
}

void add_depthwise_of_bytes(Plan& plan, const Window& window, std::span<const float> weights,
                            const View& zero, Epilogue epilogue) {
  const int64_t channels = std::ssize(weights) / fixed(window.taps());
  const bool stays_bytes = suits_byte_kernel(plan.kernels(), window, weights);
  const WindowFoldStep step{.window = window,
                            .channels = channels,
                            .weights = stays_bytes ? packed_byte_weights(plan, weights, channels)
                                                   : plan.constant(weights, {std::ssize(weights)}),
                            .zero = zero,
                            .has_byte_weights = stays_bytes,
                            .epilogue = std::move(epilogue)};
  step.add_to(plan, "depthwise conv u8");
}

// A thread's scratch memory holds the sums of some pixels, and then the rows under the window.
void WindowFoldStep::add_to(Plan& plan, std::string kind) const {
  std::vector<View> uses = epilogue.uses();
  uses.push_back(window.image());
  for (const std::optional<View>& each : {weights, sources, zero}) {
    if (each) uses.push_back(*each);
  }
  const Size sum_bytes = (channels * kFoldBlock + kFoldSums) * sizeof(float);
  plan.add(std::move(kind), uses, *this, sum_bytes + window.taps() * sizeof(WindowFold::Row));
}

void WindowFoldStep::operator()(const Frame& frame) const {
  const Window::Call sliding = window.at(frame);
  const Window::Slide& x = sliding.x;
  const Epilogue::Call finishing(epilogue, frame);
  const WindowFold all{.fold = fold,
                       .element = *element_of(window.image().dtype),
                       .channels = frame(channels),
                       .step = x.step,
                       .extent = x.extent,
                       .stride = x.stride,
                       .dilation = x.dilation,
                       .weights = weights ? frame.data<float>(*weights) : nullptr,
                       .sources = sources ? frame.data<int32_t>(*sources) : nullptr,
                       .depth = depth,
                       .zero = zero ? static_cast<float>(*frame.data<int32_t>(*zero)) : 0};
  if (all.channels == 0) return;
  const int64_t at_once = round_up(kFoldSums / all.channels + 1, kFoldBlock);
  const int64_t pieces = divide_up(x.output, kLongestFoldTask);
  const int64_t nanoseconds = 30 + std::min(x.output, kLongestFoldTask) *
                                       (4 + frame(window.taps()) * depth) * (all.channels + 8) / 64;
  frame.team.run(sliding.rows * pieces, nanoseconds, [&](Share& share) {
    float* const own_sums = frame.scratch(share);
    auto* const rows =
        reinterpret_cast<WindowFold::Row*>(own_sums + all.channels * kFoldBlock + kFoldSums);
    WindowFold job = all;
    job.rows = rows;
    for (int64_t task; share.take(task);) {
      const int64_t row = task / pieces, begin = task % pieces * kLongestFoldTask;
      const int64_t end = std::min(x.output, begin + kLongestFoldTask);
      job.row_count = 0;
      sliding.for_each_row(row, [&](const char* data, int64_t tap) {
        if (data) rows[job.row_count++] = {.data = data, .tap = tap};
      });
      for (int64_t position = begin; position < end; position += at_once) {
        const int64_t pixel = row * x.output + position;
        job.pixels = std::min(at_once, end - position);
        job.first = x.at(position, 0);
        job.length =
            std::clamp<int64_t>(x.at(position + job.pixels - 1, x.extent - 1) + 1, 0, x.input);
        job.inline_stages = finishing.inline_stages(pixel, 0);
        job.out = finishing.sums(pixel, 0);
        job.out_pitch = job.out ? finishing.pitch() : job.channels;
        if (!job.out) job.out = own_sums;
        if (has_byte_weights) {
          frame.kernels.convolve_bytes(job, finishing.all_stages(), pixel);
        } else {
          frame.kernels.fold_windows(job);
          finishing.finish_rest(job.out, job.out_pitch, pixel, 0, job.pixels, job.channels);
        }
        finishing.run_chain(pixel, 0, job.pixels, job.channels);
      }
    }
  });
}

}  // namespace tenon::cpu
