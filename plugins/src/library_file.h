#pragma once

#include <string>

namespace tenon::plugins {

// Throws if the file is missing, is not a regular file, or is an ELF file that was cut short. The
// system loader would hang on a pipe, and die of SIGBUS on a short file.
void require_whole_library(const std::string& path);

}  // namespace tenon::plugins
