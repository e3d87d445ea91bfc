// Checks the regions that a plugin claims in a real model, on the values that they get there.
#pragma once

#include "compiler/ir/builder.h"
#include "runtime/conformance/conformance.h"
#include "runtime/conformance/ledger.h"
#include "tenon/plugins/loader.h"

namespace tenon::conformance {

// Throws a Fault for the first region that differs, which the ledger then describes.
void check_model(const Options& options, const plugins::Candidate& plugin,
                 const compiler::Environment& environment, Ledger& ledger);

}  // namespace tenon::conformance
