#include <algorithm>

#include "backends/reference/arithmetic.h"
#include "backends/reference/kernels.h"
#include "backends/reference/temporaries.h"

namespace tenon::reference {
namespace {

// The shape to which the operands from `first` on broadcast.
Integers common_shape(const KernelCall& call, size_t first) {
  Integers common;
  for (size_t i = first; i < call.operand_count(); ++i) {
    const auto shape = call.operand(i).shape();
    if (shape.size() > common.size())
      common.insert(common.begin(), shape.size() - common.size(), 1);
    std::transform(shape.rbegin(), shape.rend(), common.rbegin(), common.rbegin(),
                   [](int64_t own, int64_t so_far) { return so_far == 1 ? own : so_far; });
  }
  return common;
}

int64_t checked_position(int64_t index, int64_t size, size_t axis) {
  if (index < -size || index >= size) {
    throw Error("IndexError", "the index " + std::to_string(index) + " is out of range for axis " +
                                  std::to_string(axis) + " of size " + std::to_string(size));
  }
  return index < 0 ? index + size : index;
}

// For each combination of indices, the bytes from the start of x to what it selects.
ffi::Tensor selected_offsets(const KernelCall& call, size_t first_index, const View& x) {
  const Integers shape = common_shape(call, first_index);
  const auto [offsets, wide] = temporaries<int64_t>(call, shape, shape);
  const auto sums = offsets.values<int64_t>();
  std::ranges::fill(sums, 0);
  size_t axis = call.integer("axis");
  for (size_t operand = first_index; operand < call.operand_count(); ++operand, ++axis) {
    convert(View(call.operand(operand)).broadcast(shape), wide);
    const auto indices = wide.values<int64_t>();
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] += checked_position(indices[i], x.shape[axis], axis) * x.strides[axis];
    }
  }
  return offsets;
}

// Walks, in row-major order, the elements of x that the indices select, beside those of `other`.
// Every index is checked before the first visit.
void for_each_selected(const KernelCall& call, size_t first_index, View x, const View& other,
                       const std::function<void(Row x, Row other, int64_t length)>& visit) {
  const ffi::Tensor offsets = selected_offsets(call, first_index, x);
  const size_t axis = call.integer("axis"), end = axis + call.operand_count() - first_index;
  const View spread = View(offsets).expand(offsets.rank(), x.rank() - end);

  // The axes of the indices replace those that they index, and only `offsets` moves along them.
  x.shape.erase(x.shape.begin() + axis, x.shape.begin() + end);
  x.strides.erase(x.strides.begin() + axis, x.strides.begin() + end);
  x = x.expand(axis, offsets.rank());
  std::copy(offsets.shape().begin(), offsets.shape().end(), x.shape.begin() + axis);

  for_each_row(x.shape, {x, other, spread}, [&](const Rows& rows, int64_t length) {
    const int64_t run = rows[2].stride == 0 ? length : 1;
    for (int64_t i = 0; i < length; i += run) {
      visit({rows[0].at(i) + rows[2].get<int64_t>(i), rows[0].stride}, rows[1].from(i), run);
    }
  });
}

void gather(const KernelCall& call) {
  const View x = call.operand(0);
  for_each_selected(call, 1, x, call.result(), [&](Row from, Row to, int64_t length) {
    copy_row(from, to, length, ffi::size_of(x.dtype));
  });
}

template <class Wide>
void combine_row(Combine how, DType dtype, Row updates, Row target, int64_t length) {
  Wide chunk[kChunk];
  for (int64_t start = 0; start < length; start += kChunk) {
    const int64_t count = std::min(kChunk, length - start);
    load(dtype, target.from(start), chunk, count);
    accumulate_row(how, dtype, updates.from(start), {reinterpret_cast<char*>(chunk), 8}, count);
    store(chunk, dtype, target.from(start), count);
  }
}

void update(const KernelCall& call, const View& target) {
  const std::string& name = call.node().text("combine");
  if (name == "replace") {
    return for_each_selected(call, 2, target, call.operand(1), [&](Row to, Row from, int64_t n) {
      copy_row(from, to, n, ffi::size_of(target.dtype));
    });
  }
  const Combine how = combine_named(name);
  with_wide_type(target.dtype, [&]<class Wide>(Wide) {
    for_each_selected(call, 2, target, call.operand(1), [&](Row to, Row from, int64_t length) {
      combine_row<Wide>(how, target.dtype, from, to, length);
    });
  });
}

void scatter(const KernelCall& call) {
  copy(call.operand(0), call.result());
  update(call, call.result());
}

void store_in_place(const KernelCall& call) { update(call, call.operand(0)); }

void nonzero(const KernelCall& call) {
  const ffi::Tensor truth = temporaries<bool>(call, View(call.operand(0)).shape)[0];
  convert(call.operand(0), truth);
  const auto flags = truth.values<bool>();
  const int64_t count = std::count(flags.begin(), flags.end(), true);
  auto position = call.allocate_result(0, {count}).values<int64_t>().begin();
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) *position++ = i;
  }
}

}  // namespace

std::vector<Kernel> indexing_kernels() {
  return {
      {"gather", gather}, {"scatter", scatter}, {"store", store_in_place}, {"nonzero", nonzero}};
}

}  // namespace tenon::reference
