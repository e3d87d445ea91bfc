#pragma once

#include <string>

namespace tenon::cli {

// Writes a working backend, named after the folder, and prints how to build it. Overwrites nothing.
void write_skeleton(const std::string& folder);

}  // namespace tenon::cli
