// The compiler leaves the transpose of a large constant undone, since a backend that packs weights
// can read them in any order. Any other backend should get the result as a constant.
#pragma once

#include "runtime/planning/placement.h"

namespace tenon::runtime {

// The program with those transposes done whose readers do not take them into their own group, or
// would go to an earlier backend if they read a constant. Nothing if there are none.
std::optional<compiler::Program> with_weights_transposed(const compiler::Program& program,
                                                         const compiler::Environment& environment,
                                                         const Placement& placement,
                                                         const Backends& backends,
                                                         const Backend* state_memory,
                                                         const Refusals& refusals);

}  // namespace tenon::runtime
