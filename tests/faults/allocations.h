// A test that links this has an `operator new` that can be made to fail.
#pragma once

#include <cstdint>

namespace tenon::tests {

// Each allocation on this thread counts it down, and the one that finds it at zero fails. While it
// is negative, none does.
extern thread_local int64_t allocations_left;

}  // namespace tenon::tests
