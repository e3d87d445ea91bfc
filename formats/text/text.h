// Programs as `.tn` text. docs/language.md describes the language.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/builder.h"

namespace tenon::formats {

// Whether a file's contents start with the version line, after any comments.
bool is_text(std::string_view bytes);

// Parses, infers and specialises. `path` names the text in messages, and files of weights are
// looked for in its folder; without a path they are refused. Throws a compiler::Error with the
// first syntax error, or else with every independent fault.
compiler::Program parse_text(std::string_view text, const compiler::Environment& environment,
                             const std::string& path = {});

// A constant of more than 64 elements is only named, so use `write_text` to keep a program.
std::string print_text(const compiler::Program& program);

// Writes `path`, and any large constants to `path + ".safetensors"`, each atomically. Throws
// ffi::Error if a file cannot be written.
void write_text(const std::string& path, const compiler::Program& program);

}  // namespace tenon::formats
