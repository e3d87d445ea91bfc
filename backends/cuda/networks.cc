#include "backends/cuda/networks.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>

namespace tenon::cuda {

#if TENON_HAS_CUDNN
namespace {

using gpu::NetworkCall;

constexpr int64_t kWorkspaceBytes = 128 << 20;
constexpr size_t kMaxPlans = 1024;

struct Cudnn {
  ffi::Library library;
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendCreateDescriptor);
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendDestroyDescriptor);
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendExecute);
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendFinalize);
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendGetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cudnnBackendSetAttribute);
  TENON_FUNCTION_OF_LIBRARY(cudnnCreate);
  TENON_FUNCTION_OF_LIBRARY(cudnnDestroy);
  TENON_FUNCTION_OF_LIBRARY(cudnnSetStream);
};

const Cudnn& cudnn() {
  static const auto* const loaded = new Cudnn{
      open_library("libcudnn.so.9", "it needs cuDNN 9; pip install \"tenon-runtime[cuda]\"")};
  return *loaded;
}

// One of cuDNN's descriptors. It keeps those that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    cudnn().cudnnBackendCreateDescriptor(type, &made);
    handle_.reset(made, [](void* done) { cudnn().cudnnBackendDestroyDescriptor.unchecked(done); });
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class Value>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const Value& value) {
    return set_all(name, type, std::span(&value, 1));
  }
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      const auto& values) {
    cudnn().cudnnBackendSetAttribute(get(), name, type, std::ssize(values), std::data(values));
    return *this;
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  Descriptor finished() const {
    cudnn().cudnnBackendFinalize(get());
    return *this;
  }

 private:
  std::shared_ptr<void> handle_;
  std::vector<Descriptor> parts_;
};

void* pointer(const NetworkCall::Operand& tensor) {
  return static_cast<char*>(tensor.address.buffer) + tensor.address.offset;
}

int64_t alignment(const NetworkCall::Operand& tensor) {
  return int64_t{1} << std::countr_zero(reinterpret_cast<uint64_t>(pointer(tensor)) | 16);
}

// A tensor's id is its position in the call, and an attention's scale follows those.
Descriptor describe_tensor(int64_t id, cudnnDataType_t dtype, const NetworkCall::Operand& tensor) {
  Descriptor made(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  return made.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, dtype)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment(tensor))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor.shape)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor.strides);
}

Descriptor describe_operation(const NetworkCall& call) {
  const auto tensor = [&](int64_t i) {
    return describe_tensor(i, call.dtype == ffi::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16,
                           call.tensors[i])
        .finished();
  };
  if (call.kind == NetworkCall::Kind::kAttention) {
    Descriptor scale = describe_tensor(std::ssize(call.tensors), CUDNN_DATA_FLOAT,
                                       {{}, {1, 1, 1, 1}, {1, 1, 1, 1}});
    return Descriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, tensor(0))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, tensor(1))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, tensor(2))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, tensor(3))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
             scale.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true).finished())
        .finished();
  }
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, call.strides)
          .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, call.dilations)
          .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, call.low)
          .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, call.high)
          .finished();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensor(0))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensor(1))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, tensor(2))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.f)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.f)
      .finished();
}

// The engines that cuDNN proposes for a graph, best first.
std::vector<Descriptor> engines_for(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr int64_t kMost = 16;
  const Descriptor heuristics = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                    .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                    .finished();
  std::vector<Descriptor> engines;
  std::vector<cudnnBackendDescriptor_t> handles(kMost);
  for (cudnnBackendDescriptor_t& handle : handles)
    handle = engines.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  int64_t count = 0;
  cudnn().cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, kMost, &count, handles.data());
  engines.erase(engines.begin() + std::min(count, kMost), engines.end());
  return engines;
}

std::vector<int64_t> key_of(const NetworkCall& call) {
  std::vector<int64_t> key{static_cast<int64_t>(call.kind), call.dtype.code};
  const auto add = [&](const auto& values) { key.insert(key.end(), values.begin(), values.end()); };
  for (const NetworkCall::Operand& tensor : call.tensors) {
    add(tensor.shape);
    add(tensor.strides);
    key.push_back(alignment(tensor));
  }
  for (const auto* values : {&call.strides, &call.dilations, &call.low, &call.high}) add(*values);
  return key;
}

}  // namespace

void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const auto describe = cudnn().library.find<decltype(cudnnGetErrorString)>("cudnnGetErrorString");
  throw ffi::Error("RuntimeError", std::string(function) + " failed: " + describe(status));
}

void require_cudnn() { cudnn(); }

class Networks::Plans {
 public:
  explicit Plans(Context& context)
      : workspace_(context.allocate(kWorkspaceBytes),
                   [&context](void* done) { context.release(done); }) {
    cudnnHandle_t made = nullptr;
    cudnn().cudnnCreate(&made);
    handle_.reset(made);
  }

  const Descriptor& plan_for(const NetworkCall& call) {
    std::vector<int64_t> key = key_of(call);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second.second;
    if (plans_.size() == kMaxPlans) plans_.clear();
    const Descriptor graph =
        Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operation(call))
            .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
            .finished();
    return plans_.emplace(std::move(key), std::pair(graph, first_that_fits(graph)))
        .first->second.second;
  }

  void run(const NetworkCall& call, CUstream stream) {
    std::vector<void*> pointers;
    std::ranges::transform(call.tensors, std::back_inserter(pointers), pointer);
    float scale = call.scale;
    if (call.kind == NetworkCall::Kind::kAttention) pointers.push_back(&scale);
    constexpr int64_t kIds[] = {0, 1, 2, 3, 4};
    const Descriptor arguments =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
            .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                     std::span(kIds, pointers.size()))
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace_.get())
            .finished();
    cudnn().cudnnSetStream(handle_.get(), stream);
    cudnn().cudnnBackendExecute(handle_.get(), plan_for(call).get(), arguments.get());
  }

 private:
  Descriptor first_that_fits(const Descriptor& graph) const {
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& engine : engines_for(graph, mode)) {
        Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine)
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
        if (cudnn().cudnnBackendFinalize.unchecked(plan.get()) != CUDNN_STATUS_SUCCESS) continue;
        int64_t bytes = 0, count = 0;
        cudnn().cudnnBackendGetAttribute(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                         CUDNN_TYPE_INT64, 1, &count, &bytes);
        if (bytes <= kWorkspaceBytes) return plan;
      }
    }
    throw ffi::Error("RuntimeError",
                     "cuDNN has no engine for these sizes; leave out the option cudnn");
  }

  const std::shared_ptr<void> workspace_;
  Owned<cudnnHandle_t, &Cudnn::cudnnDestroy, cudnn> handle_;
  std::map<std::vector<int64_t>, std::pair<Descriptor, Descriptor>> plans_;  // With their graphs.
};

#else

void require_cudnn() {
  throw ffi::Error("OSError", "this plugin was built without the headers of cuDNN 9.13 or later");
}

class Networks::Plans {
 public:
  explicit Plans(Context&) { require_cudnn(); }
  void plan_for(const gpu::NetworkCall&) {}
  void run(const gpu::NetworkCall&, CUstream) {}
};

#endif

Networks::Networks(Context& context) : context_(context) {}
Networks::~Networks() = default;

void Networks::prepare(const gpu::NetworkCall& call) {
  if (!plans_) plans_ = std::make_unique<Plans>(context_);
  plans_->plan_for(call);
}

void Networks::run(const gpu::NetworkCall& call, CUstream stream) { plans_->run(call, stream); }

}  // namespace tenon::cuda
