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

// What state="auto" means: each `past_key_values.X` that has a `present.X`. Throws if none has,
// unless they are refs already.
std::vector<StatePair> automatic_pairs(const Program& program);

// Makes each paired input a ref, placed after the other inputs, to which the program assigns
// instead of returning the output. Throws if a pair does not fit.
Program pair_state(const Program& program, const Environment& environment,
                   const std::vector<StatePair>& pairs);

// The program with only these outputs, in this order. Throws for a name that it lacks.
Program keep_outputs(Program program, const Environment& environment,
                     const std::vector<std::string>& names);

// The program as the runtime wants it: composites recognised, constants merged into weights, and
// nothing left that only a transform understands. Every program passes through here before it
// runs; with `environment.optimise` off, only the last of the three is done. Keep the program from
// before for `grad`, `vmap` and calls.
Program optimise(const Program& program, const Environment& environment);

// The part of that after which a program without directives can still be transformed. Composites
// have cheaper gradients than the formulas that exporters write for them.
Program with_composites(const Program& program, const Environment& environment);

}  // namespace tenon::compiler
