// The part of the check that loads the plugin, and so may crash.
#pragma once

#include "runtime/conformance/conformance.h"
#include "runtime/conformance/ledger.h"

namespace tenon::conformance {

// Goes on from where the ledger stands.
void run_suite(const Options& options, Ledger& ledger);

// Prints the failure with the ledger's scene, and notes it there.
void report_failure(const Options& options, Ledger& ledger, std::string_view what);

}  // namespace tenon::conformance
