// Products through cuBLASLt, for one stream.
#pragma once

#include <array>
#include <map>

#include "backends/cuda/context.h"

namespace tenon::cuda {

class Blas {
 public:
  // `float32_math` is how operands of float32 are multiplied.
  Blas(Context& context, cublasComputeType_t float32_math);
  ~Blas();

  // Does all that can fail for want of memory or of an algorithm, which `multiply` then need not.
  void prepare(const gpu::Gemm& gemm) { recipe(gemm); }
  void multiply(const gpu::Gemm& gemm, CUstream stream);

 private:
  struct Recipe;
  using Key = std::array<int64_t, 19>;

  const Recipe& recipe(const gpu::Gemm& gemm);

  Context& context_;
  const cublasComputeType_t float32_math_;
  void* workspace_ = nullptr;
  std::map<Key, std::unique_ptr<Recipe>> recipes_;
};

}  // namespace tenon::cuda
