#include "backends/cpu/plan/constants.h"

#include <cstring>

#include "backends/cpu/plan/chain.h"
#include "backends/cpu/plan/dtypes.h"

namespace tenon::cpu {
namespace {

// Returns the end of what it wrote.
char* gather_from_axis(const View& x, int axis, const char* from, char* to) {
  if (axis == x.rank()) return static_cast<char*>(mempcpy(to, from, x.width()));
  const int64_t extent = fixed(x.shape[axis]), step = fixed(x.strides[axis]) * x.width();
  if (axis == x.rank() - 1 && step == x.width()) {
    return static_cast<char*>(mempcpy(to, from, extent * step));
  }
  for (int64_t i = 0; i < extent; ++i) to = gather_from_axis(x, axis + 1, from + i * step, to);
  return to;
}

void read_constant(const Plan& plan, const View& x, DType dtype, char* to) {
  const int64_t count = fixed(x.count());
  if (count == 0) return;
  if (x.dtype == dtype) return void(gather_from_axis(x, 0, plan.constant_data(x), to));
  std::vector<char> gathered(count * x.width());
  gather_from_axis(x, 0, plan.constant_data(x), gathered.data());
  const View result{.dtype = dtype};
  ChainBuilder builder(plan.kernels());
  builder.finish(builder.read(x), result);
  const Lines lines[2] = {{to, 0, result.width()}, {gathered.data(), 0, x.width()}};
  Chain(builder.operands(), builder.links()).run(plan.kernels(), lines, 1, count);
}

}  // namespace

View zero(Plan& plan, DType dtype) {
  return plan.constant(std::vector<char>(ffi::size_of(dtype)), dtype, {});
}

bool is_small_constant(const Plan& plan, const View& x) {
  constexpr int64_t kMostElements = 1 << 20;
  return plan.constant_data(x) && fixed(x.count()) <= kMostElements;
}

View constant_copy(Plan& plan, const View& x, DType dtype) {
  std::vector<char> bytes(fixed(x.count()) * ffi::size_of(dtype));
  read_constant(plan, x, dtype, bytes.data());
  return plan.constant(std::move(bytes), dtype, x.shape);
}

std::vector<float> constant_floats(const Plan& plan, const View& x) {
  std::vector<float> values(fixed(x.count()));
  read_constant(plan, x, ffi::float32, reinterpret_cast<char*>(values.data()));
  return values;
}

std::optional<float> constant_scalar(const Plan& plan, const View& x) {
  if (!plan.constant_data(x) || x.count() != 1 || !element_of(x.dtype)) return std::nullopt;
  return constant_floats(plan, x)[0];
}

}  // namespace tenon::cpu
