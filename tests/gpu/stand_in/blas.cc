// Products of float32, in plain loops.
#include <cublasLt.h>

#include <cstring>

#include "tests/gpu/stand_in/stand_in.h"

namespace {

struct Layout {
  int64_t rows, columns, leading, stride = 0;
  int32_t count = 1;
};

struct Operation {
  int32_t transposes_a = 0, transposes_b = 0;
  const float* bias = nullptr;
};

template <class Action>
cublasStatus_t unless_it_fails(const char* function, Action action) {
  if (tenon::stand_in::fails(function)) return CUBLAS_STATUS_INTERNAL_ERROR;
  action();
  return CUBLAS_STATUS_SUCCESS;
}

float element(const void* data, const Layout& layout, bool is_transposed, int64_t matrix,
              int64_t row, int64_t column) {
  if (is_transposed) std::swap(row, column);
  return static_cast<const float*>(data)[matrix * layout.stride + column * layout.leading + row];
}

}  // namespace

#define CALL(...) return unless_it_fails(__func__, [&] { __VA_ARGS__; })

const char* cublasLtGetStatusString(cublasStatus_t) { return "a planted fault"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { CALL(); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t*) { CALL(); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t) { CALL(); }
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, size_t) {
  CALL();
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t,
                                        cudaDataType_t) {
  CALL(*made = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation));
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t done) {
  CALL(delete reinterpret_cast<Operation*>(done));
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  Operation& operation = *reinterpret_cast<Operation*>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) std::memcpy(&operation.transposes_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) std::memcpy(&operation.transposes_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) std::memcpy(&operation.bias, value, bytes);
  CALL();
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  if (type != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  CALL(*made = reinterpret_cast<cublasLtMatrixLayout_t>(
           new Layout{int64_t(rows), int64_t(columns), leading}));
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t done) {
  CALL(delete reinterpret_cast<Layout*>(done));
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  Layout& layout = *reinterpret_cast<Layout*>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) std::memcpy(&layout.count, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    std::memcpy(&layout.stride, value, bytes);
  CALL();
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t*, int* count) {
  CALL(*count = 1);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t handle, const void*,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t stream) {
  const auto layout = [](cublasLtMatrixLayout_t given) {
    return *reinterpret_cast<Layout*>(given);
  };
  const auto work = [=, how = *reinterpret_cast<Operation*>(handle), left = layout(a_layout),
                     right = layout(b_layout), result = layout(d_layout),
                     adds = *static_cast<const float*>(beta) != 0] {
    for (int64_t i = 0; i < result.count * result.rows * result.columns; ++i) {
      const int64_t row = i % result.rows, column = i / result.rows % result.columns,
                    matrix = i / result.rows / result.columns;
      float sum = (how.bias ? how.bias[row] : 0) +
                  (adds ? element(c, result, false, matrix, row, column) : 0);
      for (int64_t k = 0; k < (how.transposes_a ? left.rows : left.columns); ++k)
        sum += element(a, left, how.transposes_a, matrix, row, k) *
               element(b, right, how.transposes_b, matrix, k, column);
      static_cast<float*>(d)[matrix * result.stride + column * result.leading + row] = sum;
    }
  };
  CALL(tenon::stand_in::enqueue(stream, work));
}
