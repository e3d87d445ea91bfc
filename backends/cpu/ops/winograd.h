// Convolution by 3×3 filters with Winograd's method, which takes 4 or 2.25 products for each result
// in place of 9.
#pragma once

#include "backends/cpu/ops/product.h"
#include "backends/cpu/ops/window.h"

namespace tenon::cpu {

// The size of tile that is fastest; or null if the plain product is. `weights` are those of that
// product, and `filters` is [groups, taps, channels of a group, features of a group].
const WinogradKernels* choose_winograd(const Plan& plan, const Window& window,
                                       const Weights& weights, const View& filters);

// `plain` has the epilogue, and does the tiles for which the method is not accurate.
void add_winograd(Plan& plan, const WinogradKernels& method, const Window& window,
                  const View& filters, const Product& plain);

}  // namespace tenon::cpu
