// What a test calls, through ctypes.
#include <map>

#include "tests/gpu/stand_in/stand_in.h"

namespace tenon::stand_in {
namespace {

long calls_to_failure = 0;
const char* failed = "";
auto& counts = *new std::map<std::string, long>;

}  // namespace

bool fails(const char* function) {
  ++counts[function];
  if (--calls_to_failure != 0) return false;
  failed = function;
  return true;
}

void count(const std::string& what, long amount) { counts[what] += amount; }

extern "C" {

// 1 is the next call, and 0 is none.
void stand_in_fail_at(int call) {
  calls_to_failure = call;
  failed = "";
}
const char* stand_in_failed() { return failed; }
long stand_in_count(const char* what) { return counts[what]; }
void stand_in_forget_counts() { counts.clear(); }
}

}  // namespace tenon::stand_in
