// A stream. Transfers pass through pinned memory, which kernels can address, so they are
// launches like any other and become part of a step's graph.
#include "backends/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "backends/cuda/launcher.h"

namespace tenon::cuda {
namespace {

constexpr uint64_t kAlignment = 256;
// Pinning is slow, so the staging area starts small and grows when it has proved too small.
constexpr uint64_t kMinStaging = 256 << 10, kMaxStaging = 16 << 20;

using Pinned = Owned<char*, &Driver::cuMemFreeHost>;

Pinned allocate_pinned(uint64_t bytes) {
  void* memory = nullptr;
  driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return Pinned(static_cast<char*>(memory));
}

struct Rows {
  char *to, *from;
  uint64_t to_pitch, from_pitch, bytes, count;

  void copy_on_host() const {
    for (uint64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_pitch, from + i * from_pitch, bytes);
  }
};

class StreamQueue : public gpu::Queue {
 public:
  StreamQueue(Context& context, cublasComputeType_t float32_math) : context_(context) {
    const Current current(context);
    fault_ = allocate_pinned(sizeof(gpu::Fault));
    std::memset(fault_.get(), 0, sizeof(gpu::Fault));
    launcher_.emplace(context, float32_math);
  }

  ~StreamQueue() override {
    try {
      const Current current(context_);
      launcher_.reset();
      staging_.reset();
      fault_.reset();
    } catch (const std::exception& error) {
      warn_of(error);
    }
  }

  void run(const std::shared_ptr<const gpu::Program>& program,
           const gpu::Commands& commands) override {
    const Current current(context_);
    launcher_->keep(program);
    auto dispatch = commands.dispatches.begin();
    auto gemm = commands.gemms.begin();
    auto network_call = commands.network_calls.begin();
    for (const int kernel : commands.order) {
      if (kernel == gpu::Commands::kNetwork) {
        launcher_->add(*network_call++);
        continue;
      }
      if (kernel == gpu::Commands::kGemm) {
        launcher_->add(*gemm++);
        continue;
      }
      launcher_->add(static_cast<const Module&>(*program).kernel(kernel), dispatch->groups,
                     std::span(commands.words).subspan(dispatch->first_word, dispatch->word_count));
      ++dispatch;
    }
  }

  void copy(const TenonCopy& copy) override {
    if (copy.bytes == 0 || copy.rows == 0) return;
    const auto address = [](TenonPlace place) {
      return static_cast<char*>(place.data) + place.offset;
    };
    const Rows rows{address(copy.target), address(copy.source), copy.target_pitch,
                    copy.source_pitch,    copy.bytes,           copy.rows};
    if (copy.direction == TENON_DEVICE_TO_DEVICE) return copy_on_device(rows);
    // In pieces that fit the staging area: several rows, or part of one.
    const uint64_t piece_bytes = std::min(rows.bytes, kMaxStaging),
                   piece_rows = kMaxStaging / piece_bytes;
    for (uint64_t row = 0; row < rows.count; row += piece_rows) {
      for (uint64_t byte = 0; byte < rows.bytes; byte += piece_bytes) {
        transfer({rows.to + row * rows.to_pitch + byte, rows.from + row * rows.from_pitch + byte,
                  rows.to_pitch, rows.from_pitch, std::min(piece_bytes, rows.bytes - byte),
                  std::min(piece_rows, rows.count - row)},
                 copy.direction == TENON_HOST_TO_DEVICE);
      }
    }
  }

  void* fault_buffer() override { return fault_.get(); }

  gpu::Fault wait() override {
    drain();
    return std::exchange(*reinterpret_cast<gpu::Fault*>(fault_.get()), {});
  }

 private:
  void copy_on_device(const Rows& rows) {
    const uint64_t to = std::bit_cast<uint64_t>(rows.to), from = std::bit_cast<uint64_t>(rows.from);
    const uint64_t all =
        to | from | rows.bytes | (rows.count > 1 ? rows.to_pitch | rows.from_pitch : 0);
    // A small copy takes the same kernel whatever its length, so that a graph can be used again.
    const int width = all % 16 == 0 && rows.bytes * rows.count >= 65536 ? 16 : all % 4 == 0 ? 4 : 1;
    const uint64_t words = rows.bytes / width, total = words * rows.count;
    const uint64_t arguments[] = {to, from, rows.to_pitch, rows.from_pitch, words, total};
    launcher_->add(context_.row_copies().kernel(width == 16  ? 0
                                                : width == 4 ? 1
                                                             : 2),
                   (total + gpu::kGroupSize - 1) / gpu::kGroupSize, arguments);
  }

  void transfer(const Rows& rows, bool to_device) {
    char* const staged = stage(rows.bytes * rows.count);
    const Rows in{staged, rows.from, rows.bytes, rows.from_pitch, rows.bytes, rows.count};
    const Rows out{rows.to, staged, rows.to_pitch, rows.bytes, rows.bytes, rows.count};
    to_device ? in.copy_on_host() : downloads_.push_back(out);
    copy_on_device(to_device ? out : in);
  }

  char* stage(uint64_t bytes) {
    bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (staged_bytes_ + bytes > staging_bytes_) {
      const uint64_t wanted = std::clamp(2 * (staged_bytes_ + bytes), kMinStaging, kMaxStaging);
      drain();
      if (wanted > staging_bytes_) {
        const Current current(context_);
        staging_ = allocate_pinned(wanted);
        staging_bytes_ = wanted;
      }
    }
    return staging_.get() + std::exchange(staged_bytes_, staged_bytes_ + bytes);
  }

  // After a failure the downloads' targets may be gone, so they are forgotten.
  void drain() {
    const std::vector<Rows> downloads = std::exchange(downloads_, {});
    const Current current(context_);
    launcher_->synchronize();
    for (const Rows& rows : downloads) rows.copy_on_host();
    staged_bytes_ = 0;
  }

  Context& context_;
  Pinned fault_, staging_;
  uint64_t staging_bytes_ = 0, staged_bytes_ = 0;
  std::vector<Rows> downloads_;
  std::optional<Launcher> launcher_;
};

}  // namespace

std::unique_ptr<gpu::Queue> make_queue(Context& context, cublasComputeType_t float32_math) {
  return std::make_unique<StreamQueue>(context, float32_math);
}

}  // namespace tenon::cuda
