// NVIDIA's driver, NVRTC and cuBLASLt in one library that runs on the host, and fails on request.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>

namespace tenon::stand_in {

// Counts a call, and says whether it is the one to fail.
bool fails(const char* function);
void count(const std::string& what, long amount);

// Runs the work now, or adds it to the graph that the stream is capturing.
void enqueue(CUstream stream, std::function<void()> work);

}  // namespace tenon::stand_in
