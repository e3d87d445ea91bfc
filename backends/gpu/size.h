// The names of backends/planning that the generator uses everywhere.
#pragma once

#include "backends/planning/view.h"

namespace tenon::gpu {

using planning::at_most;
using planning::ceil_div;
using planning::dense_strides;
using planning::min;
using planning::product;
using planning::Size;
using planning::View;
using Sizes = planning::Shape;

}  // namespace tenon::gpu
