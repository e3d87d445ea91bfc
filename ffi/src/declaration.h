// Reads a C prototype.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/type.h"

namespace tenon::ffi::detail {

struct Declaration {
  std::string name;
  Type result;  // A long double has 128 bits, here and in the parameters.
  std::vector<Type> parameters;
};

// Throws a ValueError that gives the line, the column and the cause.
Declaration parse_declaration(std::string_view text);

}  // namespace tenon::ffi::detail
