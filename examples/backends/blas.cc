// A backend that gives matrix products to the system's BLAS. All else falls back.
//
//   g++ -std=c++20 -O2 -shared -fPIC -I PREFIX/include blas.cc -lopenblas -o libblas_backend.so
#include <cblas.h>

#include "tenon/plugins/kit.h"

namespace {

using tenon::ffi::TensorView;
using tenon::plugins::KernelCall;

// The matrix of x that goes with one of the result. The leading axes broadcast.
template <class T>
const T* matrix_of(TensorView x, TensorView result, int64_t index) {
  const T* matrix = x.values<T>().data();
  for (size_t back = 3; back <= x.rank(); ++back) {
    const int64_t size = result.shape().end()[-back];
    if (x.shape().end()[-back] != 1) matrix += index % size * x.strides().end()[-back];
    index /= size;
  }
  return matrix;
}

template <class T, auto gemm>
void matmul(const KernelCall& call) {
  const TensorView a = call.operand(0), b = call.operand(1), c = call.result();
  const int64_t m = c.shape().end()[-2], n = c.shape().back(), k = a.shape().back();
  for (int64_t i = 0; i * m * n < c.size(); ++i) {
    gemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, matrix_of<T>(a, c, i),
         std::max<int64_t>(k, 1), matrix_of<T>(b, c, i), n, 0, &c.values<T>()[i * m * n], n);
  }
}

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) {
  return tenon::plugins::plugin_of(
      host, {.name = "blas",
             .version = "1.0.0",
             .kernels = {{"matmul", matmul<float, cblas_sgemm>, {tenon::ffi::float32}},
                         {"matmul", matmul<double, cblas_dgemm>, {tenon::ffi::float64}}}});
}
