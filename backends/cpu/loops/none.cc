#include "backends/cpu/loops/loops.h"

namespace tenon::cpu {

std::shared_ptr<LoopGenerator> LoopGenerator::for_lanes(int64_t) { return nullptr; }

}  // namespace tenon::cpu
