// One device, whose memory is the host's. Work on a stream runs at once.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "tests/gpu/stand_in/stand_in.h"

// NOLINTBEGIN: the names are CUDA's.
struct CUfunc_st {
  int (*launch)(unsigned groups, const uint64_t* words);
  int copied_width;  // The bytes that each thread moves, if it is one of the copies of rows.
};
struct CUgraph_st {
  std::vector<std::function<void()>> nodes;
};
struct CUstream_st {
  CUgraph capturing = nullptr;
  CUgraphNode latest = nullptr;
};
// NOLINTEND

namespace tenon::stand_in {

void enqueue(CUstream stream, std::function<void()> work) {
  if (!stream->capturing) return count("launches outside a graph", 1), work();
  stream->capturing->nodes.push_back(std::move(work));
  stream->latest = reinterpret_cast<CUgraphNode>(stream->capturing->nodes.size());  // NOLINT
}

}  // namespace tenon::stand_in

namespace {

using tenon::stand_in::count;

auto& pinned = *new std::map<uint64_t, size_t>;

bool is_pinned(uint64_t address) {
  const auto after = pinned.upper_bound(address);
  return after != pinned.begin() && address < std::prev(after)->first + std::prev(after)->second;
}

std::function<void()> work_of(CUfunction kernel, unsigned groups, void** arguments) {
  std::vector<uint64_t> words(kernel->launch(0, nullptr));
  for (size_t i = 0; i < words.size(); ++i) std::memcpy(&words[i], arguments[i], sizeof(uint64_t));
  return [=] {
    if (kernel->copied_width && (is_pinned(words[0]) || is_pinned(words[1])))
      count(is_pinned(words[0]) ? "bytes to the host" : "bytes to the device",
            static_cast<long>(words[5]) * kernel->copied_width);
    kernel->launch(groups, words.data());
  };
}

// Filled with NaN, so that a read of what was never written shows.
void* allocate(size_t bytes) {
  bytes = (bytes + 255) / 256 * 256;
  return std::memset(std::aligned_alloc(256, bytes), 0xff, std::min<size_t>(bytes, 1 << 20));
}

template <class Action>
CUresult unless_it_fails(const char* function, Action action) {
  if (tenon::stand_in::fails(function)) return CUDA_ERROR_UNKNOWN;
  action();
  return CUDA_SUCCESS;
}

}  // namespace

#define CALL(...) return unless_it_fails(__func__, [&] { __VA_ARGS__; })

CUresult cuGetErrorString(CUresult, const char** text) {
  return *text = "a planted fault", CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
  const char* const given = std::getenv("STAND_IN_VERSION");
  return *version = given ? std::stoi(given) : CUDA_VERSION, CUDA_SUCCESS;
}
CUresult cuInit(unsigned) { CALL(); }
CUresult cuCtxPushCurrent(CUcontext) { CALL(); }
CUresult cuCtxPopCurrent(CUcontext*) { CALL(); }
CUresult cuDeviceGet(CUdevice*, int) { CALL(); }
CUresult cuDeviceGetCount(int* devices) { CALL(*devices = 1); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  CALL(std::strncpy(name, "stand-in", length));
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice) {
  CALL(*value = name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : 8);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { CALL(); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { CALL(*bytes = size_t{1} << 30); }

CUresult cuMemPoolCreate(CUmemoryPool*, const CUmemPoolProps*) { CALL(); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { CALL(); }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* made, size_t bytes, CUmemoryPool, CUstream) {
  CALL(*made = reinterpret_cast<CUdeviceptr>(allocate(bytes)));
}
CUresult cuMemFreeAsync(CUdeviceptr done, CUstream) {
  CALL(std::free(reinterpret_cast<void*>(done)));
}  // NOLINT
CUresult cuMemHostAlloc(void** made, size_t bytes, unsigned) {
  CALL(pinned[reinterpret_cast<uint64_t>(*made = allocate(bytes))] = bytes);
}
CUresult cuMemFreeHost(void* done) {
  CALL(pinned.erase(reinterpret_cast<uint64_t>(done)); std::free(done));
}

CUresult cuModuleLoadData(CUmodule* made, const void* path) {
  CALL(*made = static_cast<CUmodule>(dlopen(static_cast<const char*>(path), RTLD_NOW)));
}
CUresult cuModuleUnload(CUmodule) { CALL(); }
CUresult cuModuleGetFunction(CUfunction* made, CUmodule module, const char* name) {
  static CUmodule row_copies = module;  // The first that the plugin loads.
  const auto launch = reinterpret_cast<decltype(CUfunc_st::launch)>(
      dlsym(module, (std::string("launch_") + name).c_str()));
  CALL(*made = new CUfunc_st{
           launch, module == row_copies ? 16 >> 2 * (name[std::strlen(name) - 1] - '0') : 0});
}

CUresult cuEventCreate(CUevent*, unsigned) { CALL(); }
CUresult cuEventDestroy(CUevent) { CALL(); }
CUresult cuEventRecord(CUevent, CUstream stream) {
  CALL(count("events of the default stream", stream == CU_STREAM_LEGACY));
}
CUresult cuStreamCreate(CUstream* made, unsigned) { CALL(*made = new CUstream_st); }
CUresult cuStreamDestroy(CUstream done) { CALL(delete done); }
CUresult cuStreamSynchronize(CUstream) { CALL(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { CALL(); }
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                          void**) {
  CALL(tenon::stand_in::enqueue(config->hStream, work_of(kernel, config->gridDimX, arguments)));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  CALL(stream->capturing = new CUgraph_st);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* made) {
  CUgraph captured = stream->capturing;
  stream->capturing = nullptr;
  CALL(*made = captured);
}
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                   const CUgraphNode** latest, const CUgraphEdgeData**,
                                   size_t* nodes) {
  CALL(*latest = &stream->latest; *nodes = 1);
}
CUresult cuGraphDestroy(CUgraph done) { CALL(delete done); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* made, CUgraph graph, unsigned long long) {
  CALL(*made = reinterpret_cast<CUgraphExec>(new CUgraph_st(*graph)));
}
CUresult cuGraphExecDestroy(CUgraphExec done) { CALL(delete reinterpret_cast<CUgraph>(done)); }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* given) {
  CALL(reinterpret_cast<CUgraph>(graph)->nodes[reinterpret_cast<size_t>(node) - 1] =
           work_of(given->func, given->gridDimX, given->kernelParams));
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  CALL(for (const auto& node : reinterpret_cast<CUgraph>(graph)->nodes) node());
}
