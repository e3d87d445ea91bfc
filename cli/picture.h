#pragma once

#include <string>

#include "runtime/model.h"

namespace tenon::cli {

// Such as "svg". Throws for a path that `draw` does not take.
std::string picture_format(const std::string& path);

// Draws the graph as it runs, with a colour for each backend. A path that ends in .dot gets
// Graphviz's source; one in .svg, .png or .pdf needs Graphviz's `dot` on PATH.
void draw(const runtime::Model& model, const std::string& path);

}  // namespace tenon::cli
