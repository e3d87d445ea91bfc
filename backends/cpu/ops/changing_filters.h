// Filters that are no constants, as in training. Each call packs them once for all its pixels.
#pragma once

#include "backends/cpu/ops/weights.h"

namespace tenon::cpu {

// Some channels of one panel of the filters.
struct FilterBlock {
  int64_t panel;  // Counted over all the groups.
  int64_t channel, channels;
  float* taps;  // [taps, channels, pitch]
  int64_t index;
};

// `filters` is [groups, taps, channels of a group, features of a group], here and below.
bool are_changing(const Plan& plan, const View& filters);

int64_t block_count(const View& filters, int64_t pitch);
// Adds a step that gives each block to `use`, which writes to `targets`.
void for_each_block(Plan& plan, std::string kind, const View& filters, int64_t pitch,
                    std::vector<View> targets,
                    std::function<void(const Frame&, const FilterBlock&)> use);

Weights packed_each_call(Plan& plan, const ProductFormat& format, const View& filters);

}  // namespace tenon::cpu
