// A model's threads, which the host lends to its backends.
//
// A network is a long series of short loops, and a TBB task for each would cost a tenth of a small
// one. So a TBB worker that has been enlisted stays for the next loop, and goes back to TBB, and to
// sleep, only when none has come for a moment. The caller never waits for a worker to arrive.
#pragma once

#include <memory>

#include "tenon/plugins/abi.h"

namespace tenon::runtime {

// At most as many as the process may use. With 0, as many as its CPU quota keeps busy.
std::shared_ptr<const TenonThreads> make_threads(int wanted);

}  // namespace tenon::runtime
