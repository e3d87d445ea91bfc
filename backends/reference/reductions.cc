#include <algorithm>
#include <numeric>

#include "backends/reference/arithmetic.h"
#include "backends/reference/kernels.h"
#include "backends/reference/temporaries.h"

namespace tenon::reference {
namespace {

// The result's shape says which axes are reduced.
template <Combine kHow>
void reduce(const KernelCall& call) {
  const View x = call.operand(0), result = call.result();
  with_wide_type(x.dtype, [&]<class Wide>(Wide) {
    const ffi::Tensor totals = filled(call, result.shape, identity<Wide>(kHow, x.dtype));
    accumulate(kHow, x, totals);
    convert(totals, result);
  });
}

// Calls `visit` with each widened line of the operand along the axis, and that line of the result.
// After the line, the workspace has room for `spare` more of its size.
template <class Wide>
void for_each_line(const KernelCall& call, int64_t spare,
                   const std::function<void(std::span<Wide> line, Row result)>& visit) {
  const View x = call.operand(0), result = call.result();
  if (result.size() == 0) return;
  const int64_t axis = call.integer("axis");
  if (x.shape[axis] == 0) throw Error("ValueError", call.node().op + " needs a non-empty axis");
  const View starts = x.slice(axis, 0, 1);
  const int64_t length = x.shape[axis];
  const std::span<Wide> line(
      static_cast<Wide*>(call.host_workspace((1 + spare) * length * sizeof(Wide))), length);
  for_each_row(starts.shape, {starts, result.slice(axis, 0, 1)}, [&](const Rows& rows, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      load(x.dtype, {rows[0].at(i), x.strides[axis]}, line.data(), line.size());
      visit(line, {rows[1].at(i), result.strides[axis]});
    }
  });
}

template <const auto& kCombine>
void scan(const KernelCall& call) {
  const DType dtype = call.operand(0).dtype();
  with_wide_type(dtype, [&]<class Wide>(Wide) {
    for_each_line<Wide>(call, /*spare=*/0, [&](std::span<Wide> line, Row result) {
      std::partial_sum(line.begin(), line.end(), line.begin(), kCombine);
      store(line.data(), dtype, result, line.size());
    });
  });
}

template <bool kMaximum>
void find_extreme(const KernelCall& call) {
  with_wide_type(call.operand(0).dtype(), [&]<class Wide>(Wide) {
    for_each_line<Wide>(call, /*spare=*/0, [](std::span<Wide> line, Row result) {
      auto found = std::find_if(line.begin(), line.end(), [](Wide x) { return x != x; });
      if (found == line.end()) {
        found = kMaximum ? std::max_element(line.begin(), line.end())
                         : std::min_element(line.begin(), line.end());
      }
      result.get<int64_t>(0) = found - line.begin();
    });
  });
}

void argsort(const KernelCall& call) {
  const bool descending = call.integer("descending");
  with_wide_type(call.operand(0).dtype(), [&]<class Wide>(Wide) {
    for_each_line<Wide>(call, /*spare=*/1, [&](std::span<Wide> line, Row result) {
      static_assert(sizeof(Wide) >= sizeof(int64_t));
      const std::span order(reinterpret_cast<int64_t*>(line.data() + line.size()), line.size());
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
        const Wide a = line[descending ? j : i], b = line[descending ? i : j];
        if (a == b || (a != a && b != b)) return i < j;
        return a < b || b != b;
      });
      store(order.data(), ffi::int64, result, order.size());
    });
  });
}

}  // namespace

std::vector<Kernel> reduction_kernels() {
  return {
      {"reduce_sum", reduce<Combine::kAdd>},
      {"reduce_prod", reduce<Combine::kMultiply>},
      {"reduce_max", reduce<Combine::kMax>},
      {"reduce_min", reduce<Combine::kMin>},
      {"argmax", find_extreme<true>},
      {"argmin", find_extreme<false>},
      {"cumsum", scan<add>},
      {"cumprod", scan<multiply>},
      {"argsort", argsort},
  };
}

}  // namespace tenon::reference
