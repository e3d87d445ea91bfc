// A module in C++ that exports one table.
#include "tenon/ffi/export.h"

namespace {

int negate(int x) { return -x; }

}  // namespace

TENON_MODULE({"subtract", [](int64_t a, int64_t b) { return a - b; }}, {"negate", negate});
