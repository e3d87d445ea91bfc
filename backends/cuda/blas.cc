#include "backends/cuda/blas.h"

#include <bit>

namespace tenon::cuda {
namespace {

using gpu::Gemm;

// What NVIDIA recommends from Hopper on.
constexpr uint64_t kWorkspaceBytes = 32 << 20;
constexpr size_t kMaxRecipes = 4096;

using Layout = Owned<cublasLtMatrixLayout_t, &Lt::cublasLtMatrixLayoutDestroy, lt>;
using Operation = Owned<cublasLtMatmulDesc_t, &Lt::cublasLtMatmulDescDestroy, lt>;
using Preference = Owned<cublasLtMatmulPreference_t, &Lt::cublasLtMatmulPreferenceDestroy, lt>;

char* pointer(const gpu::Address& address) {
  return static_cast<char*>(address.buffer) + address.offset;
}

cudaDataType data_type(ffi::DType dtype) {
  if (dtype == ffi::bfloat16) return CUDA_R_16BF;
  return dtype == ffi::float16 ? CUDA_R_16F : dtype == ffi::float32 ? CUDA_R_32F : CUDA_R_64F;
}

// The largest power of two, up to 16, that divides the address of every column of every matrix.
uint32_t alignment(const Gemm::Matrix& matrix, ffi::DType dtype) {
  const uint64_t steps = (matrix.leading | matrix.stride) * size_of(dtype);
  return 1u << std::countr_zero(reinterpret_cast<uint64_t>(pointer(matrix.address)) | steps | 16);
}

Gemm::Matrix addend(const Gemm& gemm) {
  return {gemm.residual.buffer ? gemm.residual : gemm.c.address, false, gemm.c.leading,
          gemm.c.stride};
}

template <class Setter, class Handle, class Attribute, class Value>
void set(const Setter& setter, const Handle& handle, Attribute attribute, const Value& value) {
  setter(handle.get(), attribute, &value, sizeof value);
}

// `rows` and `columns` are those after the matrix's transposition.
Layout make_layout(const Gemm::Matrix& matrix, ffi::DType dtype, int64_t rows, int64_t columns,
                   int64_t count) {
  if (matrix.transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t handle = nullptr;
  lt().cublasLtMatrixLayoutCreate(&handle, data_type(dtype), rows, columns, matrix.leading);
  Layout layout(handle);
  const auto& setter = lt().cublasLtMatrixLayoutSetAttribute;
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t(count));
  set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t(matrix.stride));
  return layout;
}

Operation make_operation(const Gemm& gemm, cublasComputeType_t float32_math) {
  const bool is_double = gemm.operand_dtype == ffi::float64;
  const cublasComputeType_t math = is_double                            ? CUBLAS_COMPUTE_64F
                                   : gemm.operand_dtype == ffi::float32 ? float32_math
                                                                        : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t handle = nullptr;
  lt().cublasLtMatmulDescCreate(&handle, math, is_double ? CUDA_R_64F : CUDA_R_32F);
  Operation operation(handle);
  const auto& setter = lt().cublasLtMatmulDescSetAttribute;
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA,
      int32_t(gemm.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB,
      int32_t(gemm.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
  if (gemm.bias.buffer) {
    set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t(CUBLASLT_EPILOGUE_BIAS));
    set(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(gemm.bias));
  }
  return operation;
}

Preference make_preference(const Gemm& gemm) {
  cublasLtMatmulPreference_t handle = nullptr;
  lt().cublasLtMatmulPreferenceCreate(&handle);
  Preference preference(handle);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
    set(lt().cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(gemm.a, gemm.operand_dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(gemm.b, gemm.operand_dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(addend(gemm), gemm.result_dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(gemm.c, gemm.result_dtype));
  // Partial sums are never rounded to 16 bits.
  if (gemm.result_dtype.bits == 16) {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  }
  return preference;
}

}  // namespace

struct Blas::Recipe {
  Operation operation;
  Layout a, b, c;
  cublasLtMatmulAlgo_t algorithm = {};
};

Blas::Blas(Context& context, cublasComputeType_t float32_math)
    : context_(context), float32_math_(float32_math) {}

Blas::~Blas() {
  if (workspace_) context_.release(workspace_);
}

const Blas::Recipe& Blas::recipe(const Gemm& gemm) {
  const ffi::DType operands = gemm.operand_dtype, result = gemm.result_dtype;
  const Key key{data_type(operands),
                data_type(result),
                gemm.m,
                gemm.n,
                gemm.k,
                gemm.count,
                gemm.a.transposed,
                gemm.a.leading,
                gemm.a.stride,
                alignment(gemm.a, operands),
                gemm.b.transposed,
                gemm.b.leading,
                gemm.b.stride,
                alignment(gemm.b, operands),
                gemm.c.leading,
                gemm.c.stride,
                alignment(gemm.c, result),
                alignment(addend(gemm), result),
                gemm.bias.buffer ? alignment({gemm.bias}, result) : 0};
  if (const auto found = recipes_.find(key); found != recipes_.end()) return *found->second;

  if (!workspace_) workspace_ = context_.allocate(kWorkspaceBytes);
  auto made =
      std::make_unique<Recipe>(Recipe{make_operation(gemm, float32_math_),
                                      make_layout(gemm.a, operands, gemm.m, gemm.k, gemm.count),
                                      make_layout(gemm.b, operands, gemm.k, gemm.n, gemm.count),
                                      make_layout(gemm.c, result, gemm.m, gemm.n, gemm.count)});
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  lt().cublasLtMatmulAlgoGetHeuristic(context_.blas(), made->operation.get(), made->a.get(),
                                      made->b.get(), made->c.get(), made->c.get(),
                                      make_preference(gemm).get(), 1, &best, &count);
  check(count ? best.state : CUBLAS_STATUS_NOT_SUPPORTED, "cublasLtMatmulAlgoGetHeuristic");
  made->algorithm = best.algo;
  if (recipes_.size() == kMaxRecipes) recipes_.clear();
  return *(recipes_[key] = std::move(made));
}

void Blas::multiply(const Gemm& gemm, CUstream stream) {
  const Recipe& how = recipe(gemm);
  if (gemm.bias.buffer) {
    set(lt().cublasLtMatmulDescSetAttribute, how.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        pointer(gemm.bias));
  }
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto scale = [&](bool is_one) -> const void* {
    if (gemm.operand_dtype == ffi::float64) return &kDoubles[is_one];
    return &kFloats[is_one];
  };
  lt().cublasLtMatmul(context_.blas(), how.operation.get(), scale(true), pointer(gemm.a.address),
                      how.a.get(), pointer(gemm.b.address), how.b.get(),
                      scale(gemm.residual.buffer), pointer(addend(gemm).address), how.c.get(),
                      pointer(gemm.c.address), how.c.get(), &how.algorithm, workspace_,
                      kWorkspaceBytes, stream);
}

}  // namespace tenon::cuda
