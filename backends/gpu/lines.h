// A tensor seen as lines along some of its axes, for the kernels that give each line to a team.
#pragma once

#include <algorithm>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {

class Lines {
 public:
  Lines(Sizes shape, std::vector<int64_t> axes) : shape_(std::move(shape)), axes_(std::move(axes)) {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      (runs_along(axis) ? along_ : across_).push_back(shape_[axis]);
      if (!runs_along(axis) && shape_[axis] != 1 && length() != 1) is_contiguous_ = false;
    }
  }

  Size count() const { return product(across_); }
  Size length() const { return product(along_); }

  // Where a line's elements are not neighbours, those of neighbouring lines are. Narrow teams then
  // read more of each cache line together.
  int width(int elements_per_lane) const {
    if (is_contiguous_) return team_width(length(), elements_per_lane);
    return std::min(team_width(length(), 32), 8);
  }

  Index at(Kernel& kernel, const std::string& line, const std::string& position) const {
    const Names across = kernel.unravel(line, across_).axes;
    const Names along = kernel.unravel(position, along_).axes;
    Names axes;
    for (size_t axis = 0, taken = 0; axis < shape_.size(); ++axis) {
      axes.push_back(runs_along(axis) ? along[taken++] : across[axis - taken]);
    }
    if (!is_contiguous_) return kernel.ravel(axes, shape_);
    return {axes, kernel.let("idx", splice("$ * $ + $", line, kernel.size(length()), position))};
  }

 private:
  bool runs_along(size_t axis) const { return std::ranges::count(axes_, axis); }

  Sizes shape_, along_, across_;
  std::vector<int64_t> axes_;
  bool is_contiguous_ = true;
};

}  // namespace tenon::gpu
