// Collects launches, and sends them to a stream together: as a CUDA graph, if they have come
// before.
//
// A decoder's step is many regions with copies between them, and differs from the step before only
// in some kernels' arguments. So the graph covers all that was collected, and is patched.
#pragma once

#include <list>
#include <span>
#include <variant>

#include "backends/cuda/blas.h"
#include "backends/cuda/networks.h"

namespace tenon::cuda {

// All but the constructor need the context to be current.
class Launcher {
 public:
  Launcher(Context& context, cublasComputeType_t float32_math);
  ~Launcher();

  // Keeps the kernels of a program loaded for as long as a launch or a graph may have them.
  void keep(const std::shared_ptr<const gpu::Program>& program);
  void add(CUfunction kernel, int64_t groups, std::span<const uint64_t> arguments);
  void add(const gpu::Gemm& gemm);
  void add(const gpu::NetworkCall& call);

  void flush();
  void synchronize();

 private:
  using LibraryCall = std::variant<gpu::Gemm, gpu::NetworkCall>;

  struct Launch {
    CUfunction kernel;  // Null for the next of the library's calls.
    uint32_t groups, first_word, word_count;
  };
  struct Batch {
    std::vector<Launch> launches;
    std::vector<uint64_t> words;
    std::vector<LibraryCall> calls;
    std::vector<std::shared_ptr<const gpu::Program>> programs;
  };
  struct Recording {
    Batch batch;
    std::vector<CUgraphNode> nodes = {};  // For each launch of a kernel.
    Owned<CUgraph, &Driver::cuGraphDestroy> graph = {};
    Owned<CUgraphExec, &Driver::cuGraphExecDestroy> executable = {};
  };

  void** arguments(Batch& batch, const Launch& launch);
  void launch_kernel(Batch& batch, const Launch& launch);
  void launch_call(const LibraryCall& call);
  void follow_default_stream();
  void launch_each(Batch& batch);
  void capture_each(Batch& batch, std::vector<CUgraphNode>& nodes);
  void send();
  void record(Recording& recording);
  void patch(Recording& recording);

  Context& context_;
  Owned<CUstream, &Driver::cuStreamDestroy> stream_;
  Owned<CUevent, &Driver::cuEventDestroy> event_;
  Blas blas_;
  Networks networks_;
  Batch pending_;
  std::list<Recording> recordings_;  // The latest first.
  std::vector<void*> pointers_;
  bool is_idle_ = true;
};

}  // namespace tenon::cuda
