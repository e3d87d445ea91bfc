// From a row-major, strided, batched product to the calls of a column-major BLAS.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/ffi/dtype.h"

namespace tenon::gpu {

// result[..., m, n] = a[..., m, k] times b[..., k, n], with a dense result. Strides are in
// elements. Each matrix has one stride of 1, and its rows or columns do not overlap.
struct Product {
  struct Axis {
    int64_t size, a_stride, b_stride;
  };
  std::vector<Axis> batch;  // Outermost first. A stride is 0 where that operand is broadcast.
  int64_t m, n, k;
  int64_t a_row_stride, a_column_stride, b_row_stride, b_column_stride;
};

struct Address {
  void* buffer = nullptr;
  uint64_t offset = 0;  // In bytes.

  bool operator==(const Address&) const = default;
};

// c = op(a) * op(b) for `count` column-major matrices that lie a stride apart, in BLAS's terms.
struct Gemm {
  struct Matrix {
    Address address;
    bool transposed = false;
    int64_t leading = 0, stride = 0;

    bool operator==(const Matrix&) const = default;
  };
  ffi::DType operand_dtype, result_dtype;
  int64_t m = 0, n = 0, k = 0, count = 1;
  Matrix a, b, c;

  // The epilogue, for a library that has one: product + bias + residual.
  Address bias;      // One element for each of the m rows.
  Address residual;  // Laid out as c is.

  bool operator==(const Gemm&) const = default;
};

// No size of the call, and no position of an element in its buffer, is greater.
int64_t greatest_position(const Gemm& gemm);

// Appends the calls that compute a product with no size of zero. `operands` gives the dtypes, the
// epilogue and the addresses, with those of the product's a, b and result in a, b and c.
void append_gemms(Product product, const Gemm& operands, std::vector<Gemm>& calls);

}  // namespace tenon::gpu
