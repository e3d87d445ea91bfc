// Decides which axes of paired state keep their size, and the size at which each starts.
#pragma once

#include "compiler/passes/rewriter.h"
#include "compiler/passes/size_evidence.h"

namespace tenon::compiler {

// By the exporters' convention, inputs with this prefix are a decoder's cache, which starts empty.
inline constexpr std::string_view kCachePrefix = "past_key_values.";

// An input, and the output that is its next value.
struct PairedPorts {
  size_t input;
  size_t output;
  std::optional<Shape> start;  // What the user has given. Unknown leaves an axis to the program.
};

struct StateLayout {
  std::vector<bool> varies;         // For each axis. One that varies starts empty, or as `initial`.
  std::optional<Constant> initial;  // None for zeros of the sizes that the first run gives.
};

// The layout of each pair. `rewriter` must have declared the inputs that are not state; it is told
// which sizes of the state are theirs. Throws for a starting size that the program does not show.
std::vector<StateLayout> lay_out_state(Rewriter& rewriter, const std::vector<PairedPorts>& pairs);

// Whether the inputs that have been declared settle this size.
bool is_given_by_inputs(const Rewriter& rewriter, const Dim& size);

}  // namespace tenon::compiler
