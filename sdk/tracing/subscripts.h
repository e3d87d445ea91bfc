#pragma once

#include "compiler/ops/indexing.h"
#include "sdk/tracing/trace.h"

namespace tenon::internal {

compiler::Subscripts subscripts_of(Trace& trace, const Indices& indices);

}  // namespace tenon::internal
