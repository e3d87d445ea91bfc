// What happens to a program between a reader and the runtime: `pair_state`, if the user asks for
// it, and then `optimise`.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/builder.h"

namespace tenon::compiler {

// An output that is the next value of an input.
struct StatePair {
  std::string input;
  std::string output;
};

// What state="auto" means: each `past_key_values.X` that has a `present.X`. Throws if none has.
std::vector<StatePair> automatic_pairs(const Program& program);

// Makes each paired input a ref, placed after the other inputs, which the program updates instead
// of returning the output. A concatenation onto the input becomes an append in place. Throws if a
// pair does not fit.
Program pair_state(const Program& program, const Environment& environment,
                   const std::vector<StatePair>& pairs);

// The program as the runtime wants it: composites recognised, constants merged into weights, and
// nothing left that only a transform understands. Every program passes through here before it
// runs; with `environment.optimise` off, only the last of the three is done. Keep the program from
// before for `grad`, `vmap` and calls.
Program optimise(const Program& program, const Environment& environment);

}  // namespace tenon::compiler
