// Compiles with the host's compiler. A cubin is the path of a shared library.
#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/gpu/stand_in/stand_in.h"

using tenon::stand_in::fails;

#define MAY_FAIL() \
  if (fails(__func__)) return NVRTC_ERROR_INTERNAL_ERROR

struct _nvrtcProgram {  // NOLINT: the name is CUDA's.
  std::string source, path;
};

const char* nvrtcGetErrorString(nvrtcResult) { return "a planted fault"; }

nvrtcResult nvrtcVersion(int* major, int* minor) {
  MAY_FAIL();
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  MAY_FAIL();
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  MAY_FAIL();
  std::string text = program->source;
  for (int i = 0; program->source.find("kernel" + std::to_string(i)) != std::string::npos; ++i) {
    const std::string name = "kernel" + std::to_string(i);
    text += "\nextern \"C\" int launch_" + name +
            "(unsigned n, const uint64_t* w) { return launch(" + name + ", n, w); }";
  }
  const std::string stem = std::string(std::getenv("STAND_IN_FOLDER")) + "/" +
                           std::to_string(std::hash<std::string>()(text));
  program->path = stem + ".so";
  if (std::filesystem::exists(program->path)) return NVRTC_SUCCESS;
  std::ofstream(stem + ".cc") << text;
  const std::string command =
      "c++ -std=c++20 -w -O1 -shared -fPIC -include tests/gpu/stand_in/kernel_prelude.h '" + stem +
      ".cc' -o '" + program->path + "'";
  return std::system(command.c_str()) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;  // NOLINT
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  MAY_FAIL();
  *size = program->path.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  MAY_FAIL();
  std::memcpy(cubin, program->path.c_str(), program->path.size() + 1);
  return NVRTC_SUCCESS;
}

constexpr char kLog[] = "nvrtcCompileProgram failed: a planted fault";

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) {
  *size = sizeof kLog;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) {
  std::memcpy(log, kLog, sizeof kLog);
  return NVRTC_SUCCESS;
}
