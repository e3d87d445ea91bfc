#include "backends/cpu/kernels/general_product.h"

#define EIGEN_NO_IO
#define EIGEN_USE_AVX512_GEMM_KERNELS 0
#include <Eigen/Core>

namespace tenon::cpu {
namespace {

template <class T>
void multiply_as(Lines c, Lines a, Lines b, int64_t rows, int64_t columns, int64_t depth) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto matrix = [](Lines lines, int64_t height, int64_t width) {
    return Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>(
        reinterpret_cast<T*>(lines.data), height, width,
        Eigen::OuterStride<>(std::max<int64_t>(width, lines.row / sizeof(T))));
  };
  matrix(c, rows, columns).noalias() = matrix(a, rows, depth) * matrix(b, depth, columns);
}

}  // namespace

// Unsigned integers wrap, and have the same bits.
void multiply_general(Element element, Lines c, Lines a, Lines b, int64_t rows, int64_t columns,
                      int64_t depth) {
  if (element == Element::kFloat64) return multiply_as<double>(c, a, b, rows, columns, depth);
  if (element == Element::kInt32) return multiply_as<uint32_t>(c, a, b, rows, columns, depth);
  multiply_as<uint64_t>(c, a, b, rows, columns, depth);
}

}  // namespace tenon::cpu
