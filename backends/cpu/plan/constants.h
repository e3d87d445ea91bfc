// Work on constants that is done while a region is planned.
#pragma once

#include "backends/cpu/plan/plan.h"

namespace tenon::cpu {

// A scalar.
View zero(Plan& plan, DType dtype);

// Whether it is a constant of which a second copy costs little memory.
bool is_small_constant(const Plan& plan, const View& x);

// The elements of a constant in row-major order, and in a dtype that one kernel converts them to.
View constant_copy(Plan& plan, const View& x, DType dtype);
std::vector<float> constant_floats(const Plan& plan, const View& x);
// The one value that a constant has everywhere, if it is stored only once.
std::optional<float> constant_scalar(const Plan& plan, const View& x);

}  // namespace tenon::cpu
