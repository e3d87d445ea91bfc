// select(counts | is_finite(x), x, 0), by which attention ignores the values that a mask hides.
#pragma once

#include "compiler/ir/builder.h"

namespace tenon::compiler {

struct GuardedValues {
  Value values;
  Value counts = {};  // Of rank 4, with 1 for its last size. Empty if there is no guard.
};

GuardedValues without_guard(Value guarded);
Value with_guard(const GuardedValues& parts);

}  // namespace tenon::compiler
