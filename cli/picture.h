#pragma once

#include <string>

#include "runtime/model.h"
#include "runtime/session.h"

namespace tenon::cli {

// Such as "svg". Throws for a path that `draw` does not take.
std::string picture_format(const std::string& path);

// Draws what graph_source.h describes. A path that ends in .dot gets
// Graphviz's source; one in .svg, .png or .pdf needs Graphviz's `dot` on PATH.
void draw(const runtime::Model& model, const runtime::RunProfile& profile, const std::string& path);

}  // namespace tenon::cli
