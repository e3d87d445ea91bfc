#pragma once

#include <string>

#include "runtime/model.h"
#include "runtime/session.h"

namespace tenon::cli {

// The graph as it runs, in Graphviz's language. Each step of the profile is one box, with its time
// and its backend's colour, and so is each other node. Boxes that repeat are drawn once.
std::string graph_source(const runtime::Model& model, const runtime::RunProfile& profile);

}  // namespace tenon::cli
