// Guards recursion against the end of the thread's stack, which may be far smaller than the 8 MiB
// for which the fixed limits on nesting were chosen.
#pragma once

#include <string_view>

namespace tenon::compiler {

// Whether going a level deeper could leave too little stack for the work at the bottom. Always
// false on a stack that is not the thread's own, such as a coroutine's, whose size is not known.
bool is_stack_low();

// Ends a message such as "calls nest ...".
inline constexpr std::string_view kTooDeepForStack =
    "too deeply for this thread's stack\n  use a thread with a larger one";

}  // namespace tenon::compiler
