// Whether a node can be run once on several sessions' operands, joined along an axis.
#pragma once

#include "compiler/ir/operation.h"

namespace tenon::runtime {

// The axis of a value whose size mentions one of `symbols`.
struct MergeAxis {
  std::vector<std::string> symbols;
  // The batch, for the axis of tokens. Where it is 1, a reshape may fold the two together.
  std::vector<std::string> ones;

  bool is_in(const compiler::Dim& size) const;
  // Negative if the shape has none.
  int position_in(const compiler::Shape& shape) const;
};

// Whether a node gives its results joined along the axis when it is given its operands so, and
// those without the axis are the same for all.
bool is_independent_along(const MergeAxis& axis, const compiler::Node& node,
                          const compiler::Program& program,
                          const compiler::Environment& environment);

bool has_dim(const compiler::Attributes& attributes,
             const std::function<bool(const compiler::Dim&)>& test);

}  // namespace tenon::runtime
