// Constants and attributes as text that reads back to the same bits.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/constant.h"

namespace tenon::formats {

// Such as `f32([1.0, 2.5])`. Nothing for a large constant, or for a NaN with a payload.
std::optional<std::string> literal_text(const compiler::Constant& constant);

// Always with a point or an exponent, unless it is `inf` or `nan`.
std::string real_text(double value);

}  // namespace tenon::formats
