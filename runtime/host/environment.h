// What the runtime lends to the compiler.
#pragma once

#include "compiler/ir/builder.h"
#include "tenon/plugins/loader.h"

namespace tenon::runtime {

// Constants are folded on the reference backend, and every usable plugin adds its operations.
// Throws if the reference backend was not found.
compiler::Environment make_environment(const plugins::Discovery& discovery);

}  // namespace tenon::runtime
