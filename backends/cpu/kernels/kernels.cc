// The one unit of each instruction set's library, since reading Eigen costs more than any kernel.
// Nothing here runs as the library loads.
#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/bytes.h"
#include "backends/cpu/kernels/maps.h"
#include "backends/cpu/kernels/narrow.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/products.h"
#include "backends/cpu/kernels/rows.h"

const tenon::cpu::Kernels* tenon_cpu_kernels() {
  using namespace tenon::cpu;
  static constexpr Kernels kKernels = {
      .lanes = kLanes,
      .panel = kPanel,
      .tile_rows = kTileRows,
      .maps = kMaps,
      .transpose = transpose,
      .fold = fold,
      .fold_windows = fold_windows,
      .exponentiate = exponentiate,
      .scale = scale,
      .log_softmax = log_softmax,
      .normalise = normalise,
      .pack = pack,
      .multiply = multiply,
      .dot_rows = dot_rows,
      .widen = widen,
      .multiply_narrow = multiply_narrow,
      .multiply_bytes = multiply_bytes,
      .widens_bytes = widens_bytes,
  };
  return &kKernels;
}
