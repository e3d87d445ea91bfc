// The calls that would go to cuBLAS, given to a column-major BLAS on the CPU.
#include "backends/gpu/gemm.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tenon/ffi/library.h"

namespace tenon::gpu {
namespace {

using Sgemm = void(const char*, const char*, const int*, const int*, const int*, const float*,
                   const float*, const int*, const float*, const int*, const float*, float*,
                   const int*, size_t, size_t);

void run(const Gemm& call) {
  static Sgemm* const sgemm = ffi::Library::open("libblas.so.3").find<Sgemm>("sgemm_");
  const int m = call.m, n = call.n, k = call.k, lda = call.a.leading, ldb = call.b.leading,
            ldc = call.c.leading;
  ASSERT_GE(lda, call.a.transposed ? k : m);
  ASSERT_GE(ldb, call.b.transposed ? n : k);
  const float one = 1, zero = 0;
  for (int64_t i = 0; i < call.count; ++i) {
    const auto at = [i](const Gemm::Matrix& x) {
      return static_cast<float*>(x.address.buffer) + x.address.offset / sizeof(float) +
             i * x.stride;
    };
    sgemm(call.a.transposed ? "T" : "N", call.b.transposed ? "T" : "N", &m, &n, &k, &one,
          at(call.a), &lda, at(call.b), &ldb, &zero, at(call.c), &ldc, 1, 1);
  }
}

TEST(Gemm, EveryLayoutOfABatchedProductMapsToColumnMajorCalls) {
  std::mt19937 random(0);
  const auto pick = [&](int least, int most) -> int64_t {
    return least + random() % (most - least + 1);
  };
  // Transposed or not, with or without gaps. Returns the elements that it spans.
  const auto lay_out = [&](int64_t rows, int64_t columns, int64_t& row_stride,
                           int64_t& column_stride) {
    const bool is_transposed = pick(0, 1);
    row_stride = is_transposed ? 1 : columns + pick(0, 1);
    column_stride = is_transposed ? rows + pick(0, 1) : 1;
    return is_transposed ? columns * column_stride : rows * row_stride;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Product product{std::vector<Product::Axis>(pick(0, 3)), pick(1, 4), pick(1, 4), pick(1, 4)};
    int64_t a_span = lay_out(product.m, product.k, product.a_row_stride, product.a_column_stride);
    int64_t b_span = lay_out(product.k, product.n, product.b_row_stride, product.b_column_stride);
    int64_t matrices = 1;
    for (auto axis = product.batch.rbegin(); axis != product.batch.rend(); ++axis) {
      *axis = {pick(1, 3), pick(0, 2) ? a_span : 0, pick(0, 1) ? b_span : 0};
      a_span *= axis->a_stride ? axis->size : 1;
      b_span *= axis->b_stride ? axis->size : 1;
      matrices *= axis->size;
    }
    std::vector<float> a(a_span), b(b_span), result(matrices * product.m * product.n, NAN),
        expected;
    for (float& x : a) x = pick(-5, 5);
    for (float& x : b) x = pick(-5, 5);

    for (int64_t element = 0; element < std::ssize(result); ++element) {
      int64_t from_a = element / product.n % product.m * product.a_row_stride;
      int64_t from_b = element % product.n * product.b_column_stride;
      int64_t rest = element / product.n / product.m;
      for (auto axis = product.batch.rbegin(); axis != product.batch.rend(); rest /= axis++->size) {
        from_a += rest % axis->size * axis->a_stride;
        from_b += rest % axis->size * axis->b_stride;
      }
      float& sum = expected.emplace_back();
      for (int64_t k = 0; k < product.k; ++k) {
        sum += a[from_a + k * product.a_column_stride] * b[from_b + k * product.b_row_stride];
      }
    }
    std::vector<Gemm> calls;
    append_gemms(product,
                 {.operand_dtype = ffi::float32,
                  .result_dtype = ffi::float32,
                  .a = {{a.data()}},
                  .b = {{b.data()}},
                  .c = {{result.data()}}},
                 calls);
    for (const Gemm& call : calls) run(call);
    ASSERT_EQ(result, expected) << "trial " << trial;
  }
}

TEST(Gemm, TheGreatestPositionCountsOffsetsAndTheBatch) {
  const Gemm call{.operand_dtype = ffi::float32,
                  .result_dtype = ffi::float32,
                  .m = 4,
                  .n = 5,
                  .k = 6,
                  .count = 3,
                  .a = {.leading = 4},
                  .b = {.transposed = true, .leading = 5},
                  .c = {.address = {.offset = 400}, .leading = 4, .stride = int64_t{1} << 31}};
  EXPECT_EQ(greatest_position(call), 100 + (int64_t{2} << 31) + 20);
}

}  // namespace
}  // namespace tenon::gpu
