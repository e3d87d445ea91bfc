#include "backends/cpu/ops/changing_filters.h"

#include <algorithm>
#include <cstring>

namespace tenon::cpu {
namespace {

constexpr int64_t kBlockChannels = 16;

// Filters mostly lie with their taps together, forwards or reversed, and are then transposed in
// whole squares into `spare`, which is [channels, taps, pitch].
void read_block(const Frame& frame, const View& filters, const FilterBlock& block, int64_t pitch,
                float* spare) {
  const int64_t taps = fixed(filters.shape[1]), features = fixed(filters.shape[3]),
                width = filters.width();
  const int64_t panels = divide_up(features, pitch), column = block.panel % panels * pitch;
  const auto step = [&](int axis) { return frame(filters.strides[axis]) * width; };
  char* const first = frame.data(filters) + block.panel / panels * step(0) +
                      block.channel * step(2) + column * step(3);
  const auto pack = [&](char* from, int64_t row_step, int64_t rows, float* to) {
    frame.kernels.pack({from, row_step, step(3)}, *element_of(filters.dtype), rows,
                       std::min(pitch, features - column), to, pitch);
  };
  if (taps == 1 || std::abs(step(1)) != width) {
    for (int64_t tap = 0; tap < taps; ++tap)
      pack(first + tap * step(1), step(2), block.channels,
           block.taps + tap * block.channels * pitch);
    return;
  }
  const bool is_reversed = step(1) < 0;
  const int64_t together = step(2) == taps * width ? block.channels : 1;
  for (int64_t i = 0; i < block.channels; i += together)
    pack(first + i * step(2) - is_reversed * (taps - 1) * width, width, together * taps,
         spare + i * taps * pitch);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const float* const from = spare + (is_reversed ? taps - 1 - tap : tap) * pitch;
    for (int64_t i = 0; i < block.channels; ++i)
      std::copy_n(from + i * taps * pitch, pitch, block.taps + (tap * block.channels + i) * pitch);
  }
}

}  // namespace

bool are_changing(const Plan& plan, const View& filters) {
  return !plan.constant_data(filters) && filters.count().constant().value_or(0) > 0;
}

int64_t block_count(const View& filters, int64_t pitch) {
  return fixed(filters.shape[0]) * divide_up(fixed(filters.shape[3]), pitch) *
         divide_up(fixed(filters.shape[2]), kBlockChannels);
}

void for_each_block(Plan& plan, std::string kind, const View& filters, int64_t pitch,
                    std::vector<View> targets,
                    std::function<void(const Frame&, const FilterBlock&)> use) {
  const int64_t channels = fixed(filters.shape[2]), per_panel = divide_up(channels, kBlockChannels);
  const int64_t floats = fixed(filters.shape[1]) * std::min(channels, kBlockChannels) * pitch;
  targets.push_back(filters);
  const auto step = [=, use = std::move(use)](const Frame& frame) {
    frame.team.run(block_count(filters, pitch), 50 + floats / 2, [&](Share& share) {
      for (int64_t task; share.take(task);) {
        const int64_t channel = task % per_panel * kBlockChannels;
        const FilterBlock block{task / per_panel, channel,
                                std::min(kBlockChannels, channels - channel), frame.scratch(share),
                                task};
        read_block(frame, filters, block, pitch, block.taps + floats);
        use(frame, block);
      }
    });
  };
  plan.add(std::move(kind), targets, step, 2 * floats * 4);
}

Weights packed_each_call(Plan& plan, const ProductFormat& format, const View& filters) {
  const int64_t taps = fixed(filters.shape[1]), features = fixed(filters.shape[3]);
  const int64_t words = divide_up(fixed(filters.shape[2]), format.per_word);
  const int64_t pitch = std::min(plan.kernels().panel, round_up(features, plan.kernels().lanes));
  const int64_t panel_bytes = taps * words * pitch * 4,
                group_bytes = divide_up(features, pitch) * panel_bytes;
  const View panels = plan.allocate(ffi::uint8, {filters.shape[0] * group_bytes});
  for_each_block(plan, "pack filters", filters, pitch, {panels},
                 [=, per_word = format.per_word](const Frame& frame, const FilterBlock& block) {
                   for (int64_t tap = 0; tap < taps; ++tap) {
                     const float* const from = block.taps + tap * block.channels * pitch;
                     float* const to =
                         frame.data<float>(panels) +
                         ((block.panel * taps + tap) * words + block.channel / per_word) * pitch;
                     if (per_word == 1) {
                       std::copy_n(from, block.channels * pitch, to);
                     } else {
                       frame.kernels.pair_rows(from, block.channels, pitch, to);
                     }
                   }
                 });
  return {.format = &format,
          .is_packed = true,
          .view = panels,
          .pitch = pitch,
          .panel_bytes = panel_bytes,
          .group_bytes = group_bytes};
}

}  // namespace tenon::cpu
