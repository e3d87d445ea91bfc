// The main unit of each instruction set's library, since reading Eigen costs more than any kernel.
// Nothing here runs as the library loads.
#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/blends.h"
#include "backends/cpu/kernels/byte_windows.h"
#include "backends/cpu/kernels/columns.h"
#include "backends/cpu/kernels/few_queries.h"
#include "backends/cpu/kernels/general_product.h"
#include "backends/cpu/kernels/gradients.h"
#include "backends/cpu/kernels/levels.h"
#include "backends/cpu/kernels/maps.h"
#include "backends/cpu/kernels/moments.h"
#include "backends/cpu/kernels/narrow.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/rotation.h"
#include "backends/cpu/kernels/rounding.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/scalar_maps.h"
#include "backends/cpu/kernels/threefry.h"
#include "backends/cpu/kernels/tile_products.h"
#include "backends/cpu/kernels/weaving.h"
#include "backends/cpu/kernels/windows.h"
#include "backends/cpu/kernels/winograd.h"

namespace tenon::cpu {
namespace {

constexpr Kernels kWithoutExtensions = {
    .lanes = kLanes,
    .panel = kPanel,
    .tile_rows = kTileRows,
    .maps = kMaps,
    .scalar_maps = kScalarMaps,
    .transpose = transpose,
    .weave = weave,
    .transpose_bytes = transpose_bytes,
    .fold = fold,
    .find_reaching = find_reaching,
    .fold_windows = fold_windows,
    .blend = blend,
    .row_deviations = row_deviations,
    .column_deviations = column_deviations,
    .rescale = rescale,
    .sum_magnitudes = sum_magnitudes,
    .winograd = {kWinograd<2>, kWinograd<4>},
    .exponentiate = exponentiate<Subnormals::kKept>,
    .exponentiate_and_flush = exponentiate<Subnormals::kFlushed>,
    .scale = scale,
    .log_softmax = log_softmax,
    .softmax_columns = softmax_columns<false>,
    .log_softmax_columns = softmax_columns<true>,
    .normalise = normalise,
    .rotate = rotate,
    .softmax_gradient = softmax_gradient,
    .norm_gradient = norm_gradient,
    .pack_pixels = pack_pixels,
    .correlate_channels = correlate_channels,
    .route_to_greatest = route_to_greatest,
    .threefry = threefry,
    .pack = pack,
    .pair_rows = pair_rows,
    .pack_bytes = pack_bytes<true>,
    .widen = widen,
    .quantise = quantise,
    .multiply_floats = multiply<FloatDot>,
    .multiply_floats_by_narrow = multiply_narrow,
    .multiply_shorts = multiply<WideningDot>,
#if defined(__AVX2__)
    .multiply_levels = multiply_levels<SaturatingDot, SignedLevels>,
#endif
    .finish = finish_sums,
    .dot_rows = dot_rows,
    .score_keys = score_keys,
    .mix_values = mix_values,
    .multiply_general = multiply_general,
};

void use_bytes(Kernels& kernels, Multiply multiply_bytes) {
  kernels.multiply_bytes = multiply_bytes;
  kernels.multiply_shorts = nullptr;
  kernels.pack_bytes = pack_bytes<false>;
}

template <class Tiles>
void use_tiles(Kernels& kernels) {
  kernels.tile_rows = 2 * kTileHeight;
  kernels.has_inline_epilogue = false;
  kernels.multiply_bfloat16 = multiply_on_tiles<Tiles, false>;
  use_bytes(kernels, multiply_on_tiles<Tiles, true>);
}

}  // namespace
}  // namespace tenon::cpu

void tenon_cpu_fill_kernels([[maybe_unused]] const tenon::cpu::Extensions* extensions,
                            tenon::cpu::Kernels* kernels) {
  using namespace tenon::cpu;
  *kernels = kWithoutExtensions;
#if defined(__AVX2__)
  if (extensions->vnni) {
    use_bytes(*kernels, multiply<VnniDot>);
    kernels->multiply_levels = multiply_levels<VnniDot, VnniDot>;
  }
#endif
#if defined(__AVX512F__)
  if (extensions->vnni) kernels->convolve_bytes = convolve_bytes;
  if (extensions->bfloat16) kernels->multiply_bfloat16 = multiply<Bfloat16Dot>;
  if (extensions->amx) use_tiles<AmxTiles>(*kernels);
#elif defined(__aarch64__)
  if (extensions->signed_dots) {
    use_bytes(*kernels, extensions->vnni ? multiply<MixedDot> : multiply<CentredDot>);
    kernels->multiply_levels = extensions->vnni ? multiply_levels<SignedDot, MixedDot>
                                                : multiply_levels<SignedDot, CentredDot>;
  }
  if (extensions->bfloat16) kernels->multiply_bfloat16 = multiply<Bfloat16Dot>;
#elif !defined(__AVX2__)
  if (extensions->emulates_amx) use_tiles<PlainTiles>(*kernels);
#endif
}
