#pragma once

#include <fmt/format.h>

#include "tenon/sdk/types.h"

namespace tenon::internal {

template <class... Arguments>
[[noreturn]] void fail(const char* kind, fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw Error(kind, fmt::vformat(format, fmt::make_format_args(arguments...)));
}

// In a catch block. An exception of the layers below becomes an Error, of the kind `fault` if the
// program is to blame. One of the user's own passes unchanged.
[[noreturn]] void rethrow_as_error(const char* fault);

template <class Action>
decltype(auto) translated(Action action, const char* fault = "ModelError") {
  try {
    return action();
  } catch (...) {
    rethrow_as_error(fault);
  }
}

// Such as `"a", "b" and 30 more`.
std::string quoted_names(const std::vector<std::string>& names);

}  // namespace tenon::internal
