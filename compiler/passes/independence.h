// The axes along which an operation treats each position apart from the others, as a product does
// its rows. Along those it can be run on a part of its operands, or on several of them joined.
#pragma once

#include <optional>

#include "compiler/ir/operation.h"

namespace tenon::compiler {

// An operand that has no such axis, so that all of it serves each position.
inline constexpr int kNoAxis = -1;

using SourceAxes = std::vector<int>;

// For each operand, the axis that becomes this axis of the results. Nothing if a position there
// depends on others, or if the operation has no rule here. Only a reshape may change the length.
std::optional<SourceAxes> source_axes(const Node& node, const std::vector<Shape>& operands,
                                      const Shape& result, int axis);

}  // namespace tenon::compiler
