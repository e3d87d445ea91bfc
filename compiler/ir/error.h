#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace tenon::compiler {

// A fault in the user's program.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw Error(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

}  // namespace tenon::compiler
