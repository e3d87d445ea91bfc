// The instruction sets of one kind of processor, each with a library of kernels.
#pragma once

#include <string_view>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace tenon::cpu {

struct Candidate {
  std::string_view name, library;
  bool is_supported;
  Extensions extensions = {};
};

// Best first. `named` is the one that the user has asked for, if any.
std::vector<Candidate> candidates(std::string_view named);
extern const char* const kCandidateNames;

}  // namespace tenon::cpu
