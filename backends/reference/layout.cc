#include <numeric>

#include "backends/reference/elements.h"
#include "backends/reference/kernels.h"

namespace tenon::reference {
namespace {

void copy_or_broadcast(const KernelCall& call) { copy(call.operand(0), call.result()); }

void reshape(const KernelCall& call) {
  const View x = call.operand(0);
  if (x.size() != call.result().size()) throw Error("ValueError", "reshape changes the size");
  copy(x, View(call.result().data(), x.dtype, x.shape));
}

void transpose(const KernelCall& call) {
  const View x = call.operand(0);
  const Integers permutation = call.integers("permutation");
  View permuted = x;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    permuted.shape[axis] = x.shape[permutation[axis]];
    permuted.strides[axis] = x.strides[permutation[axis]];
  }
  copy(permuted, call.result());
}

void slice(const KernelCall& call) {
  View x = call.operand(0);
  const View result = call.result();
  if (result.size() == 0) return;
  const Integers starts = call.integers("starts"), steps = call.integers("steps");
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    x = x.slice(axis, starts[axis], result.shape[axis], steps[axis]);
  }
  copy(x, result);
}

void concat(const KernelCall& call) {
  const View result = call.result();
  const int64_t axis = call.integer("axis");
  int64_t start = 0;
  for (size_t i = 0; i < call.operand_count(); ++i) {
    const View part = call.operand(i);
    copy(part, result.slice(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

void pad(const KernelCall& call) {
  const View x = call.operand(0);
  View target = call.result();
  copy(call.operand(1), target);
  const Integers low = call.integers("low"), interior = call.integers("interior");
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    target =
        target.slice(axis, low[axis], x.shape[axis], x.shape[axis] > 1 ? interior[axis] + 1 : 1);
  }
  copy(x, target);
}

void iota(const KernelCall& call) {
  const auto result = call.result().values<int64_t>();
  std::iota(result.begin(), result.end(), int64_t{0});
}

void sizes(const KernelCall& call) {
  const View result = call.result();
  Integers values = call.integers("values");
  convert(View(values.data(), ffi::int64, result.shape), result);
}

}  // namespace

std::vector<Kernel> layout_kernels() {
  return {
      {"copy", copy_or_broadcast},
      {"reshape", reshape},
      {"transpose", transpose},
      {"broadcast", copy_or_broadcast},
      {"slice", slice},
      {"concat", concat},
      {"pad", pad},
      {"iota", iota},
      {"sizes", sizes},
  };
}

}  // namespace tenon::reference
