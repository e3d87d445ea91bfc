#include "backends/cuda/compiler.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/cuda/libraries.h"
#include "tenon/plugins/backend.h"

namespace tenon::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrelude = R"c(
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define FUNCTION static __device__ inline
#define GLOBAL
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define GROUP blockIdx.x
#define BARRIER() __syncthreads()
#define INFINITY __int_as_float(0x7f800000)
#define HAS_FLOAT64 1
#define TEAM_REDUCE(Type, x, width, COMBINE)                      \
  _Pragma("unroll") for (int gap = width / 2; gap > 0; gap /= 2) { \
    const Type other = (Type)__shfl_xor_sync(~0u, x, gap);         \
    x = COMBINE(x, other);                                         \
  }

// A kernel may start while the one before it still runs, and waits here until that has finished.
#if __CUDA_ARCH__ >= 900
#define BEGIN() asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory")
#else
#define BEGIN()
#endif

#define float_bits __float_as_uint
#define bits_float __uint_as_float
#define double_bits __double_as_longlong
#define bits_double __longlong_as_double
FUNCTION float widen_f16(ushort x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}
FUNCTION ushort narrow_f16(float x) {
  ushort narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
}
)c";

std::string run_nvrtc(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  nvrtc().nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const auto destroy = [](nvrtcProgram* done) { nvrtc().nvrtcDestroyProgram.unchecked(done); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);

  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  const char* const options[] = {target.c_str(), "--disable-warnings"};
  size_t size = 0;
  if (nvrtc().nvrtcCompileProgram.unchecked(program, std::size(options), options) !=
      NVRTC_SUCCESS) {
    nvrtc().nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtc().nvrtcGetProgramLog(program, log.data());
    throw ffi::Error("RuntimeError", "NVRTC cannot compile with " + target + ":\n" + log);
  }
  nvrtc().nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  nvrtc().nvrtcGetCUBIN(program, cubin.data());
  return cubin;
}

// Empty if there is none.
fs::path cache_folder() {
  const std::pair<const char*, const char*> places[] = {{"TENON_CACHE", "kernels"},
                                                        {"XDG_CACHE_HOME", "tenon/kernels"},
                                                        {"HOME", ".cache/tenon/kernels"}};
  for (const auto& [variable, below] : places) {
    const char* root = std::getenv(variable);
    if (root && *root) return fs::path(root) / below;
  }
  return {};
}

std::string digest(std::string_view bytes) {
  return std::to_string(std::hash<std::string_view>()(bytes));
}

// An entry is its whole key, the cubin's digest on a line, and the cubin. So neither a collision of
// names nor a damaged file can load the wrong code.
std::string read_entry(const fs::path& path, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  const size_t end_of_digest = entry.find('\n', key.size());
  if (!entry.starts_with(key) || end_of_digest == std::string::npos) return "";
  const std::string_view cubin = entry.substr(end_of_digest + 1);
  const bool is_whole = entry.substr(key.size(), end_of_digest - key.size()) == digest(cubin);
  return std::string(is_whole ? cubin : "");
}

// A cache that cannot be written only makes the next start slower.
void write_entry(const fs::path& path, const std::string& key, const std::string& cubin) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream(path, std::ios::binary) << key << digest(cubin) << '\n' << cubin;
}

}  // namespace

std::string compile_cubin(const std::string& source, int architecture) {
  int major = 0, minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  const std::string text = "// NVRTC " + std::to_string(major) + "." + std::to_string(minor) +
                           ", sm_" + std::to_string(architecture) + kPrelude + source;
  const fs::path folder = cache_folder();
  if (folder.empty()) return run_nvrtc(text, architecture);
  const fs::path path = folder / digest(text);
  std::string cubin = read_entry(path, text);
  if (cubin.empty()) {
    plugins::log_message(TENON_LOG_DEBUG, "cuda: compiling " + path.string());
    write_entry(path, text, cubin = run_nvrtc(text, architecture));
  }
  return cubin;
}

}  // namespace tenon::cuda
