#pragma once

#include "compiler/ir/operation.h"

namespace tenon::compiler {

extern const Operation kRandomBits;

Value random_bits(Value key, Value first, const Dim& count, int64_t words);

}  // namespace tenon::compiler
