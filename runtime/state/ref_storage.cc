#include "runtime/state/ref_storage.h"

#include <fmt/format.h>

namespace tenon::runtime {

void check_rows(std::span<int64_t> rows, const RuntimeValue& contents, int axis) {
  const int64_t count = contents.shape()[axis];
  bool rows_are_empty = false;
  for (int other = 0; other < contents.tensor.ndim; ++other)
    rows_are_empty |= other != axis && contents.shape()[other] == 0;
  for (int64_t& row : rows) {
    if (row < -count || (row >= count && !rows_are_empty)) {
      throw ffi::Error("IndexError",
                       fmt::format("row {} is out of range for axis {} of the state, which is {}",
                                   row, axis, contents.str()));
    }
    if (row < 0) row += count;
  }
}

}  // namespace tenon::runtime
