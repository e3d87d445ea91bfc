// Where several sessions can share one call of a region, so that its weights are read once.
//
// A region is compiled for every shape. If it treats the positions of some axis apart, then calling
// it on the sessions' operands, joined along that axis, gives their results joined. The axis is
// that of the new tokens or of the batch.
#pragma once

#include <unordered_map>

#include "compiler/passes/state_axes.h"
#include "runtime/planning/merge_axis.h"

namespace tenon::runtime {

class Merging {
 public:
  Merging() = default;  // Nothing merges.
  Merging(const compiler::Program& program, const compiler::Environment& environment,
          const std::vector<compiler::StateAxes>& state);

  // The axes along which a region of these nodes merges, best first. None if it has no weights.
  std::vector<MergeAxis> axes_of(std::span<const compiler::Node* const> nodes) const;

  // Nodes with different numbers go to different regions, so that what is a session's own, such as
  // attention over its cache, keeps no product from merging.
  int part_of(const compiler::Node& node) const;

 private:
  struct Facts {
    uint32_t independent_along = 0;  // A bit for each of `axes_`.
    bool has_weights = false;
    int part = 0;
  };

  class Analysis;

  std::vector<MergeAxis> axes_;
  bool has_tokens_ = false;
  std::unordered_map<const compiler::Node*, Facts> facts_;
};

}  // namespace tenon::runtime
