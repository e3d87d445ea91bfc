// Offers one case to a backend, as the runtime would, and checks each region that it claims.
#pragma once

#include "runtime/conformance/draft.h"
#include "runtime/conformance/ledger.h"
#include "runtime/host/memory.h"

namespace tenon::conformance {

struct Subject {
  const Environment& environment;
  const runtime::Backend& backend;
  std::span<runtime::Queue> queues;  // Two, for calls from two threads.
  std::string precision;
  const std::vector<Family>& families;
  Ledger& ledger;
};

// Whether the backend puts the first and the last node of a chain in one group.
bool joins_ends(const Subject& subject, Draft& draft, Program program);

// Throws a Fault, which the ledger then describes.
void try_case(const Subject& subject, Draft& draft, Program program);

}  // namespace tenon::conformance
