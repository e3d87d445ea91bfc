// Runs one program on `cpu`, and unoptimised on `reference`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tenon::tests {

// How `cpu` differs, on inputs made from the signature. Nothing if it does not, or if either run
// passes its budget or its timeout. Throws tenon::Error if `reference` cannot run the program.
std::optional<std::string> difference_between_backends(std::string_view contents);

}  // namespace tenon::tests
