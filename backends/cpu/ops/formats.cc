#include "backends/cpu/ops/formats.h"

#include <algorithm>

#include "backends/cpu/plan/dtypes.h"

namespace tenon::cpu {
namespace {

void pack_floats(const Kernels& kernels, Lines from, DType dtype, int64_t rows, int64_t columns,
                 float* to, int64_t pitch) {
  kernels.pack(from, *element_of(dtype), rows, columns, to, pitch);
}

void pack_bfloats(const Kernels& kernels, Lines from, DType dtype, int64_t rows, int64_t columns,
                  float* to, int64_t pitch) {
  pack_floats(kernels, from, dtype, rows, columns, to, pitch);
  kernels.pair_rows(to, rows, pitch, to);
}

// The kernels take signed bytes, so u8 is stored less 128. The columns' sums follow the words.
void pack_bytes(const Kernels& kernels, Lines from, DType dtype, int64_t rows, int64_t columns,
                float* to, int64_t pitch) {
  auto* const sums = reinterpret_cast<int32_t*>(to + divide_up(rows, 4) * pitch);
  std::fill_n(sums, pitch, 0);
  kernels.pack_bytes(from, dtype == ffi::uint8 ? 0x80 : 0, rows, columns, to, pitch, sums);
}

}  // namespace

constinit const ProductFormat kFloats{
    .name = "f32",
    .left = ffi::float32,
    .pack = pack_floats,
    .multiply = &Kernels::multiply_floats,
};

constinit const ProductFormat kBfloats{
    .name = "bf16",
    .left = ffi::bfloat16,
    .per_word = 2,
    .pack = pack_bfloats,
    .multiply = &Kernels::multiply_bfloat16,
};

constinit const ProductFormat kBytes{
    .name = "u8 by i8",
    .left = ffi::uint8,
    .per_word = 4,
    .pack = pack_bytes,
    .multiply = &Kernels::multiply_bytes,
    .is_integer = true,
};

constinit const ProductFormat kShorts{
    .name = "i16 by i8",
    .left = ffi::int16,
    .per_word = 4,
    .pack = pack_bytes,
    .multiply = &Kernels::multiply_shorts,
    .is_integer = true,
};

constinit const ProductFormat kFloatsByNarrow{
    .name = "f32 by narrow weights",
    .left = ffi::float32,
    .panels = ProductFormat::Panels::kWidened,
    .multiply = &Kernels::multiply_floats,
};

constinit const ProductFormat kLevels{
    .name = "i8 blocks by narrow weights",
    .left = ffi::int8,
    .panels = ProductFormat::Panels::kBlocks,
    .multiply = &Kernels::multiply_levels,
};

}  // namespace tenon::cpu
