// The processor: its instruction sets and its cache.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace tenon::cpu {

struct InstructionSet {
  std::string name;
  Kernels kernels;
  // What else of this machine decides how weights are packed, for the cache on disk.
  std::string features;
};

// Those that this machine runs and TENON_CPU_ISA allows, best first. Throws if there is none.
const std::vector<InstructionSet>& instruction_sets();

// The second-level cache of one core.
int64_t cache_bytes();

}  // namespace tenon::cpu
