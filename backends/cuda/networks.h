// Convolution and attention through cuDNN's graph interface, for one stream.
#pragma once

#include "backends/cuda/context.h"

namespace tenon::cuda {

// Throws, and says what to install, unless cuDNN can be used.
void require_cudnn();

class Networks {
 public:
  explicit Networks(Context& context);
  ~Networks();

  // Does all that can fail for want of memory or of an engine, which `run` then need not.
  void prepare(const gpu::NetworkCall& call);
  void run(const gpu::NetworkCall& call, CUstream stream);

 private:
  class Plans;

  Context& context_;
  std::unique_ptr<Plans> plans_;  // Made at the first call.
};

}  // namespace tenon::cuda
