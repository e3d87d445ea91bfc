// Whether equalities that may each hold can hold together.
#pragma once

#include <span>
#include <vector>

#include "tenon/abstract/constraints.h"

namespace tenon::abstract::internal {

// False for inequalities and broadcasts, which are kept as a max or a min.
bool is_plain(const Constraints::Equality& equality);

// Some of `earlier` that `added` provably cannot hold with, or none.
std::vector<const Constraints::Equality*> find_clash(std::span<const Constraints::Equality> earlier,
                                                     const Constraints::Equality& added);

}  // namespace tenon::abstract::internal
