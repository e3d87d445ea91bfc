// How a language binding stops long work, to see Ctrl-C.
#pragma once

#include <exception>

namespace tenon::compiler {

// It is no std::exception, so that nothing on its way takes it for a fault of the program.
struct Interrupted {
  std::exception_ptr cause;
};

// `interrupt` stops a compilation or a run by throwing. There is one for the process.
void set_interrupt(void (*interrupt)());

// Calls it, though no thread does so more than twenty times a second. May throw Interrupted.
void check_for_interrupt();

// In seconds. It ticks every few milliseconds, and costs a fifth of the fine clock.
double coarse_time();

}  // namespace tenon::compiler
