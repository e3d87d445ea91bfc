// What all models on one GPU share. It lives as long as the process.
#pragma once

#include <mutex>
#include <vector>

#include "backends/cuda/libraries.h"
#include "backends/gpu/device.h"

namespace tenon::cuda {

class Context;

// Makes a context the thread's for a while. The application may have another of its own.
class Current {
 public:
  explicit Current(const Context& context);
  Current(const Current&) = delete;
  ~Current();
};

class Module : public gpu::Program {
 public:
  Module(const Context& context, const std::string& source, int kernel_count);
  ~Module() override;

  CUfunction kernel(int number) const { return kernels_[number]; }

 private:
  const Context& context_;
  Owned<CUmodule, &Driver::cuModuleUnload> module_;
  std::vector<CUfunction> kernels_;
};

class Context {
 public:
  static Context& of(int ordinal);

  CUcontext handle() const { return context_; }
  int architecture() const { return architecture_; }
  cublasLtHandle_t blas() const { return blas_; }
  // Copies rows of 16-, 4- or 1-byte words; see queue.cc.
  const Module& row_copies() const { return *row_copies_; }

  // From a pool. The memory is ready for any stream, and must be idle when it is released.
  void* allocate(uint64_t bytes);
  void release(void* buffer) noexcept;

 private:
  explicit Context(int ordinal);

  CUcontext context_ = nullptr;
  int architecture_ = 0;
  size_t capacity_ = 0;
  cublasLtHandle_t blas_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  CUstream pool_stream_ = nullptr;
  std::unique_ptr<Module> row_copies_;
};

}  // namespace tenon::cuda
