#pragma once

#include "sdk/tracing/trace.h"

namespace tenon::internal {

// The model of a recording whose inputs were declared. Its captured refs become state.
Model model_of(Pipeline pipeline, Recording recording);

}  // namespace tenon::internal
