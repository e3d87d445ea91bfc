#include "backends/cpu/ops/weights.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/plan/maps.h"
#include "backends/cpu/plan/walk.h"

namespace tenon::cpu {
namespace {

// One tap's rows, from a column on.
struct ConstantFilters {
  ConstantFilters(const Plan& plan, const View& b)
      : data(plan.constant_data(b)),
        dtype(b.dtype),
        taps(fixed(b.shape[1])),
        depth(fixed(b.shape[2])) {
    for (int axis = 0; axis < 4; ++axis) steps[axis] = fixed(b.strides[axis]) * b.width();
  }

  Lines at(int64_t group, int64_t tap, int64_t row, int64_t column) const {
    const char* const first =
        data + group * steps[0] + tap * steps[1] + row * steps[2] + column * steps[3];
    return {const_cast<char*>(first), steps[2], steps[3]};
  }

  const char* data;
  DType dtype;
  int64_t taps, depth, steps[4];
};

// Rows are packed a few at a time, through memory that stays in the cache.
constexpr int64_t kRowsAtOnce = 64;

void pack_panel(const Kernels& kernels, const ProductFormat& format, const ConstantFilters& filters,
                int64_t group, int64_t column, int64_t columns, int64_t pitch, float* to) {
  int32_t sums[kMaxPanel] = {};
  for (int64_t tap = 0; tap < filters.taps; ++tap) {
    for (int64_t row = 0; row < filters.depth; row += kRowsAtOnce) {
      alignas(64) float words[kRowsAtOnce * kMaxPanel];
      const int64_t rows = std::min(kRowsAtOnce, filters.depth - row);
      const int64_t count = divide_up(rows, format.per_word) * pitch;
      format.pack(kernels, filters.at(group, tap, row, column), filters.dtype, rows, columns, words,
                  pitch);
      to = static_cast<float*>(mempcpy(to, words, count * sizeof(float)));
      if (!format.is_integer) continue;
      int32_t more[kMaxPanel];
      std::memcpy(more, words + count, pitch * sizeof(int32_t));
      std::transform(sums, sums + pitch, more, sums, std::plus());
    }
  }
  if (format.is_integer) std::memcpy(to, sums, pitch * sizeof(int32_t));
}

}  // namespace

Weights reserve_panels(Lowering& lowering, Weights weights, std::initializer_list<View> constants,
                       int64_t groups, int64_t columns, FillPanel fill) {
  const int64_t panels = divide_up(columns, weights.pitch);
  weights.is_packed = true;
  weights.group_bytes = panels * weights.panel_bytes;
  std::vector<int64_t> key = {
      weights.format->per_word, weights.narrow.bits,
      weights.narrow.block,     static_cast<int64_t>(weights.narrow.element),
      weights.narrow.has_zeros, weights.narrow.scale_bytes};
  for (const View& x : constants) {
    key.insert(key.end(), {x.buffer, fixed(x.offset)});
    for (int axis = 0; axis < x.rank(); ++axis) {
      key.insert(key.end(), {fixed(x.shape[axis]), fixed(x.strides[axis])});
    }
  }
  const auto [known, is_new] = lowering.packed.emplace(std::move(key), 0);
  if (is_new) {
    known->second = lowering.plan.reserve_weights(
        groups * panels, weights.panel_bytes, [=, pitch = weights.pitch](char* to, int64_t part) {
          const int64_t first = part % panels * pitch;
          fill(to, part / panels, first, std::min(pitch, columns - first));
        });
  }
  weights.view = {.dtype = ffi::uint8, .buffer = known->second};
  return weights;
}

Weights weights_in(Lowering& lowering, const ProductFormat& format, const View& b) {
  const Kernels& kernels = lowering.plan.kernels();
  Weights weights{.format = &format, .is_unsigned = b.dtype == ffi::uint8};
  if (!lowering.plan.constant_data(b) || b.count() == 0) {
    weights.view = reshape(lowering.plan, b, {b.shape[0], b.shape[1] * b.shape[2], b.shape[3]});
    weights.group_bytes = weights.view.strides[0] * b.width();
    return weights;
  }
  const ConstantFilters filters(lowering.plan, b);
  const int64_t columns = fixed(b.shape[3]);
  const int64_t pitch = std::min(kernels.panel, round_up(columns, kernels.lanes));
  const int64_t rows = filters.taps * divide_up(filters.depth, format.per_word) + format.is_integer;
  weights.pitch = pitch;
  weights.panel_bytes = rows * pitch * 4;
  return reserve_panels(
      lowering, weights, {b}, fixed(b.shape[0]), columns,
      [=, &kernels, &format](char* to, int64_t group, int64_t column, int64_t count) {
        pack_panel(kernels, format, filters, group, column, count, pitch,
                   reinterpret_cast<float*>(to));
      });
}

Weights half_weights(Lowering& lowering, const View& b, DType dtype) {
  const Kernels& kernels = lowering.plan.kernels();
  const ConstantFilters filters(lowering.plan, b);
  const int64_t pitch = kernels.panel, row_bytes = pitch * 2;
  const int64_t tap_bytes = round_up(filters.depth, 2) * row_bytes;
  const Weights weights{.format = &kFloatsByNarrow,
                        .pitch = pitch,
                        .panel_bytes = filters.taps * tap_bytes,
                        .narrow = {.bits = 16, .block = 2, .element = *element_of(dtype)}};
  const MapKernel narrow = find_map(kernels, "convert", ffi::float32, dtype)->kernel;
  const auto fill = [=, &kernels](char* to, int64_t group, int64_t column, int64_t columns) {
    for (int64_t tap = 0; tap < filters.taps; ++tap, to += tap_bytes) {
      std::memset(to + tap_bytes - row_bytes, 0, row_bytes);
      for (int64_t row = 0; row < filters.depth; row += kRowsAtOnce) {
        alignas(64) float wide[kRowsAtOnce * kMaxPanel];
        const int64_t rows = std::min(kRowsAtOnce, filters.depth - row);
        kFloats.pack(kernels, filters.at(group, tap, row, column), filters.dtype, rows, columns,
                     wide, pitch);
        const Lines lines[2] = {{to + row * row_bytes, 0, 2},
                                {reinterpret_cast<char*>(wide), 0, 4}};
        narrow(lines, 1, rows * pitch);
      }
    }
  };
  return reserve_panels(lowering, weights, {b}, fixed(b.shape[0]), fixed(b.shape[3]), fill);
}

}  // namespace tenon::cpu
