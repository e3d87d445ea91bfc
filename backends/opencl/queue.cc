#include "backends/opencl/queue.h"

#include <clblast.h>

#include "backends/opencl/program.h"

namespace tenon::opencl {
namespace {

// CLBlast pads a matrix to whole tiles, and passes its sizes and offsets as ints.
constexpr int64_t kGreatestPosition = INT32_MAX / 2;

cl_mem memory(void* buffer) { return static_cast<cl_mem>(buffer); }

// The side of the smallest cube of m, n and k that CLBlast treats as large on this device.
size_t least_large_side(cl_device_id device, clblast::Precision precision) {
  std::unordered_map<std::string, size_t> parameters;
  const clblast::StatusCode status =
      clblast::RetrieveParameters(device, "GemmRoutine", precision, parameters);
  return status == clblast::StatusCode::kSuccess ? parameters["XGEMM_MIN_INDIRECT_SIZE"] : 0;
}

template <class Real>
void multiply(const gpu::Gemm& gemm, cl_command_queue queue, size_t large_side) {
  if (gpu::greatest_position(gemm) > kGreatestPosition) {
    throw ffi::Error("ValueError",
                     "a product is too large for CLBlast, which counts elements in 32 bits; "
                     "use a smaller batch, or the backend \"cpu\"");
  }
  const auto order = [](const gpu::Gemm::Matrix& matrix) {
    return matrix.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  };
  const gpu::Gemm::Matrix &a = gemm.a, &b = gemm.b, &c = gemm.c;
  // Some of CLBlast's kernels multiply what c held by a beta of zero, which keeps a NaN.
  const Real zero = 0;
  for (int64_t i = 0, run = c.stride == gemm.m * gemm.n ? gemm.count : 1; i < gemm.count;
       i += run) {
    check(clEnqueueFillBuffer(queue, memory(c.address.buffer), &zero, sizeof zero,
                              c.address.offset + i * c.stride * sizeof zero,
                              run * gemm.m * gemm.n * sizeof zero, 0, nullptr, nullptr),
          "clEnqueueFillBuffer");
  }
  // On large matrices GemmStridedBatched may ignore offsets and strides. Gemm does not, and each
  // such matrix fills the device by itself.
  if (static_cast<size_t>(gemm.m) * gemm.n * gemm.k >= large_side * large_side * large_side) {
    for (int64_t i = 0; i < gemm.count; ++i) {
      const auto start = [&](const gpu::Gemm::Matrix& matrix) {
        return matrix.address.offset / sizeof(Real) + i * matrix.stride;
      };
      const clblast::StatusCode status = clblast::Gemm<Real>(
          clblast::Layout::kColMajor, order(a), order(b), gemm.m, gemm.n, gemm.k, 1,
          memory(a.address.buffer), start(a), a.leading, memory(b.address.buffer), start(b),
          b.leading, 0, memory(c.address.buffer), start(c), c.leading, &queue);
      check(static_cast<cl_int>(status), "CLBlast's Gemm");
    }
    return;
  }
  const int64_t c_stride = c.stride ? c.stride : 1;  // It refuses zero, even for one matrix.
  const clblast::StatusCode status = clblast::GemmStridedBatched<Real>(
      clblast::Layout::kColMajor, order(a), order(b), gemm.m, gemm.n, gemm.k, 1,
      memory(a.address.buffer), a.address.offset / sizeof(Real), a.leading, a.stride,
      memory(b.address.buffer), b.address.offset / sizeof(Real), b.leading, b.stride, 0,
      memory(c.address.buffer), c.address.offset / sizeof(Real), c.leading, c_stride, gemm.count,
      &queue);
  check(static_cast<cl_int>(status), "CLBlast's GemmStridedBatched");
}

class CommandQueue : public gpu::Queue {
 public:
  CommandQueue(cl_context context, cl_device_id device)
      : queue_(create("clCreateCommandQueue", clCreateCommandQueue, context, device, 0)),
        fault_(create("clCreateBuffer", clCreateBuffer, context, CL_MEM_READ_WRITE,
                      sizeof(gpu::Fault), nullptr)),
        large_float_side_(least_large_side(device, clblast::Precision::kSingle)),
        large_double_side_(least_large_side(device, clblast::Precision::kDouble)) {
    clear_fault();
  }

  ~CommandQueue() override { clFinish(queue_.get()); }

  void run(const std::shared_ptr<const gpu::Program>& program,
           const gpu::Commands& commands) override {
    auto dispatch = commands.dispatches.begin();
    auto gemm = commands.gemms.begin();
    for (const int kernel : commands.order) {
      if (kernel != gpu::Commands::kGemm) {
        static_cast<const Program&>(*program).launch(queue_.get(), *dispatch++, commands.words);
      } else if (gemm->result_dtype == ffi::float64) {
        multiply<double>(*gemm++, queue_.get(), large_double_side_);
      } else {
        multiply<float>(*gemm++, queue_.get(), large_float_side_);
      }
    }
  }

  // Row by row: the calls for rectangles refuse pitches that differ within one buffer, and drivers
  // disagree on offsets beyond a pitch.
  void copy(const TenonCopy& copy) override {
    const bool is_dense = copy.target_pitch == copy.bytes && copy.source_pitch == copy.bytes;
    const uint64_t rows = is_dense ? 1 : copy.rows,
                   bytes = is_dense ? copy.bytes * copy.rows : copy.bytes;
    for (uint64_t row = 0; row < rows && bytes > 0; ++row) {
      const uint64_t to = copy.target.offset + row * copy.target_pitch;
      const uint64_t from = copy.source.offset + row * copy.source_pitch;
      if (copy.direction == TENON_HOST_TO_DEVICE) {
        check(
            clEnqueueWriteBuffer(queue_.get(), memory(copy.target.data), CL_TRUE, to, bytes,
                                 static_cast<char*>(copy.source.data) + from, 0, nullptr, nullptr),
            "clEnqueueWriteBuffer");
      } else if (copy.direction == TENON_DEVICE_TO_HOST) {
        check(clEnqueueReadBuffer(queue_.get(), memory(copy.source.data), CL_FALSE, from, bytes,
                                  static_cast<char*>(copy.target.data) + to, 0, nullptr, nullptr),
              "clEnqueueReadBuffer");
      } else {
        check(clEnqueueCopyBuffer(queue_.get(), memory(copy.source.data), memory(copy.target.data),
                                  from, to, bytes, 0, nullptr, nullptr),
              "clEnqueueCopyBuffer");
      }
    }
  }

  void* fault_buffer() override { return fault_.get(); }

  gpu::Fault wait() override {
    gpu::Fault fault{};
    check(clEnqueueReadBuffer(queue_.get(), fault_.get(), CL_TRUE, 0, sizeof fault, &fault, 0,
                              nullptr, nullptr),
          "clEnqueueReadBuffer");
    if (fault.kind != gpu::Fault::kNone) clear_fault();
    return fault;
  }

 private:
  void clear_fault() {
    gpu::Fault none{};
    copy({sizeof(TenonCopy), TENON_HOST_TO_DEVICE, {fault_.get()}, {&none}, sizeof none, 1});
  }

  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  Owned<cl_mem, clReleaseMemObject> fault_;
  size_t large_float_side_;
  size_t large_double_side_;
};

}  // namespace

std::unique_ptr<gpu::Queue> make_queue(cl_context context, cl_device_id device) {
  return std::make_unique<CommandQueue>(context, device);
}

}  // namespace tenon::opencl
