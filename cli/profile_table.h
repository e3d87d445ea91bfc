#pragma once

#include <vector>

#include "tenon/sdk/reports.h"

namespace tenon::cli {

// The totals of each backend and of each kind of step, and then the rows, in their order.
void print_profile(const std::vector<ProfileRow>& rows);

}  // namespace tenon::cli
