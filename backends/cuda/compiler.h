// Kernel source to machine code, through NVRTC and a cache on disk. It needs no GPU.
#pragma once

#include <string>

namespace tenon::cuda {

// The cubin for an architecture such as 90, of source in the dialect of gpu::Device::compile.
std::string compile_cubin(const std::string& source, int architecture);

}  // namespace tenon::cuda
