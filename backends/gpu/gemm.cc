#include "backends/gpu/gemm.h"

#include <algorithm>

namespace tenon::gpu {
namespace {

// A batch becomes the third axis of a grid, which can be no longer than this.
constexpr int64_t kMaxCount = 65535;

// Drops the axes of size 1, joins neighbours that step evenly, and stacks into the rows of `a` what
// shares one `b`.
void simplify_batch(Product& product) {
  std::vector<Product::Axis> joined;
  for (const Product::Axis& axis : product.batch) {
    if (axis.size == 1) continue;
    if (!joined.empty() && joined.back().a_stride == axis.a_stride * axis.size &&
        joined.back().b_stride == axis.b_stride * axis.size) {
      joined.back() = {joined.back().size * axis.size, axis.a_stride, axis.b_stride};
    } else {
      joined.push_back(axis);
    }
  }
  if (!joined.empty() && joined.back().b_stride == 0 && product.a_column_stride == 1) {
    const int64_t row_stride = product.m == 1 ? joined.back().a_stride : product.a_row_stride;
    if (joined.back().a_stride == row_stride * product.m && row_stride >= product.k) {
      product.a_row_stride = row_stride;
      product.m *= joined.back().size;
      joined.pop_back();
    }
  }
  product.batch = std::move(joined);
}

// The transpose of a row-major matrix is the column-major matrix in the same memory.
Gemm::Matrix transpose_of(Address address, int64_t rows, int64_t columns, int64_t row_stride,
                          int64_t column_stride) {
  if ((column_stride == 1 || columns == 1) && (rows == 1 || row_stride >= columns)) {
    return {address, false, rows == 1 ? columns : row_stride};
  }
  return {address, true, columns == 1 ? rows : column_stride};
}

}  // namespace

int64_t greatest_position(const Gemm& gemm) {
  const auto end_of = [&](const Gemm::Matrix& matrix, ffi::DType dtype, int64_t rows,
                          int64_t columns) {
    const auto start = static_cast<int64_t>(matrix.address.offset / size_of(dtype));
    return start + (gemm.count - 1) * matrix.stride +
           (matrix.transposed ? rows : columns) * matrix.leading;
  };
  return std::max({end_of(gemm.a, gemm.operand_dtype, gemm.m, gemm.k),
                   end_of(gemm.b, gemm.operand_dtype, gemm.k, gemm.n),
                   end_of(gemm.c, gemm.result_dtype, gemm.m, gemm.n)});
}

// resultᵀ = bᵀ aᵀ, so the operands change places.
void append_gemms(Product product, const Gemm& operands, std::vector<Gemm>& calls) {
  simplify_batch(product);
  Gemm first = operands;
  first.m = product.n;
  first.n = product.m;
  first.k = product.k;
  first.a = transpose_of(operands.b.address, product.k, product.n, product.b_row_stride,
                         product.b_column_stride);
  first.b = transpose_of(operands.a.address, product.m, product.k, product.a_row_stride,
                         product.a_column_stride);
  first.c = {operands.c.address, false, product.n};
  if (product.batch.empty()) return calls.push_back(first);

  // The library walks the longest axis, and the loop below the others.
  const std::vector<Product::Axis>& batch = product.batch;
  const size_t longest = std::ranges::max_element(batch, {}, &Product::Axis::size) - batch.begin();
  int64_t matrices = 1;
  for (const Product::Axis& axis : batch) matrices *= axis.size;
  const int64_t operand_bytes = size_of(first.operand_dtype);
  const int64_t result_bytes = size_of(first.result_dtype);
  for (int64_t others = 0; others < matrices / batch[longest].size; ++others) {
    for (int64_t start = 0; start < batch[longest].size; start += kMaxCount) {
      Gemm& call = calls.emplace_back(first);
      call.count = std::min(kMaxCount, batch[longest].size - start);
      call.a.stride = batch[longest].b_stride;
      call.b.stride = batch[longest].a_stride;
      int64_t rest = others, result_stride = product.m * product.n;
      for (size_t axis = batch.size(); axis-- > 0; result_stride *= batch[axis].size) {
        const int64_t index = axis == longest ? start : rest % batch[axis].size;
        if (axis == longest) call.c.stride = result_stride;
        if (axis != longest) rest /= batch[axis].size;
        call.a.address.offset += index * batch[axis].b_stride * operand_bytes;
        call.b.address.offset += index * batch[axis].a_stride * operand_bytes;
        call.c.address.offset += index * result_stride * result_bytes;
        if (call.residual.buffer) call.residual.offset += index * result_stride * result_bytes;
      }
    }
  }
}

}  // namespace tenon::gpu
