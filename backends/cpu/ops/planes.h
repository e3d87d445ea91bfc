// Convolution and pooling with too few channels to fill a vector, as of a signal or a grey image.
// The vectors run along the last spatial axis instead.
#pragma once

#include "backends/cpu/ops/window.h"

namespace tenon::cpu {

// `filters` is [groups, taps, channels of a group, features of a group].
bool suits_planes(const Window& window, const Shape& filters);

// The window's image may have any strides. The results are dense float32 [batch, channels, ...].
View convolve_planes(Lowering& lowering, const Window& window, const View& filters);
View pool_planes(Lowering& lowering, const Window& window, Fold fold);

}  // namespace tenon::cpu
