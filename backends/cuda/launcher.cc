#include "backends/cuda/launcher.h"

#include <algorithm>

#include "tenon/plugins/backend.h"

namespace tenon::cuda {
namespace {

// A graph of fewer launches saves nothing, and the device should not wait for more to be collected.
constexpr size_t kMinRecorded = 6, kMaxPending = 1024;
constexpr size_t kMaxRecordings = 16;

}  // namespace

Launcher::Launcher(Context& context, cublasComputeType_t float32_math)
    : context_(context), blas_(context, float32_math), networks_(context) {
  const Current current(context);
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  stream_.reset(stream);
  CUevent event = nullptr;
  driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  event_.reset(event);
}

Launcher::~Launcher() {
  try {
    synchronize();
  } catch (const std::exception& error) {
    warn_of(error);
  }
}

void Launcher::keep(const std::shared_ptr<const gpu::Program>& program) {
  if (pending_.launches.size() >= kMaxPending) flush();
  pending_.programs.push_back(program);
}

void Launcher::add(CUfunction kernel, int64_t groups, std::span<const uint64_t> arguments) {
  if (groups > INT32_MAX) throw ffi::Error("ValueError", "a tensor is too large for one CUDA grid");
  pending_.launches.push_back(
      {kernel, uint32_t(groups), uint32_t(pending_.words.size()), uint32_t(arguments.size())});
  pending_.words.insert(pending_.words.end(), arguments.begin(), arguments.end());
}

// A product for which cuBLAS has no algorithm fails here, where its label is known.
void Launcher::add(const gpu::Gemm& gemm) {
  blas_.prepare(gemm);
  pending_.launches.push_back({});
  pending_.calls.emplace_back(gemm);
}

void Launcher::add(const gpu::NetworkCall& call) {
  networks_.prepare(call);
  pending_.launches.push_back({});
  pending_.calls.emplace_back(call);
}

void Launcher::launch_call(const LibraryCall& call) {
  if (const auto* gemm = std::get_if<gpu::Gemm>(&call)) return blas_.multiply(*gemm, stream_.get());
  networks_.run(std::get<gpu::NetworkCall>(call), stream_.get());
}

// Other libraries order there the work on the tensors that they share.
void Launcher::follow_default_stream() {
  driver().cuEventRecord(event_.get(), CU_STREAM_LEGACY);
  driver().cuStreamWaitEvent(stream_.get(), event_.get(), 0);
}

void** Launcher::arguments(Batch& batch, const Launch& launch) {
  pointers_.clear();
  for (uint32_t i = 0; i < launch.word_count; ++i)
    pointers_.push_back(&batch.words[launch.first_word + i]);
  return pointers_.data();
}

void Launcher::launch_kernel(Batch& batch, const Launch& launch) {
  // Lets a kernel start before the one before it has finished: see BEGIN in compiler.cc.
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{launch.groups,
                              1,
                              1,
                              gpu::kGroupSize,
                              1,
                              1,
                              0,
                              stream_.get(),
                              &overlap,
                              context_.architecture() >= 90};
  driver().cuLaunchKernelEx(&config, launch.kernel, arguments(batch, launch), nullptr);
}

// The rollback that follows a failure needs every copy to the undo log. So a kernel that is refused
// is tried once more, and the rest go on whatever came of that.
void Launcher::launch_each(Batch& batch) {
  std::exception_ptr first;
  const auto attempt = [&](const auto& action) {
    try {
      return action(), true;
    } catch (const ffi::Error&) {
      if (!first) first = std::current_exception();
      return false;
    }
  };
  auto call = batch.calls.begin();
  for (const Launch& launch : batch.launches) {
    const auto start = [&] { launch.kernel ? launch_kernel(batch, launch) : launch_call(*call++); };
    if (!attempt(start) && launch.kernel) attempt(start);
  }
  if (first) std::rethrow_exception(first);
}

void Launcher::capture_each(Batch& batch, std::vector<CUgraphNode>& nodes) {
  auto call = batch.calls.begin();
  for (const Launch& launch : batch.launches) {
    if (!launch.kernel) {
      launch_call(*call++);
      continue;
    }
    launch_kernel(batch, launch);
    // What the next launch would depend on is the node of this one.
    CUstreamCaptureStatus status;
    const CUgraphNode* latest = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    size_t count = 0;
    driver().cuStreamGetCaptureInfo_v3(stream_.get(), &status, nullptr, nullptr, &latest, &edges,
                                       &count);
    if (count != 1) throw ffi::Error("RuntimeError", "a captured launch is not one node");
    nodes.push_back(latest[0]);
  }
}

void Launcher::record(Recording& recording) {
  recording.batch = pending_;
  recording.nodes.clear();
  CUgraph graph = nullptr;
  driver().cuStreamBeginCapture(stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    capture_each(recording.batch, recording.nodes);
  } catch (...) {
    driver().cuStreamEndCapture.unchecked(stream_.get(), &graph);
    recording.graph.reset(graph);
    throw;
  }
  driver().cuStreamEndCapture(stream_.get(), &graph);
  recording.graph.reset(graph);
  CUgraphExec executable = nullptr;
  driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  recording.executable.reset(executable);
}

void Launcher::patch(Recording& recording) {
  auto node = recording.nodes.begin();
  for (size_t i = 0; i < pending_.launches.size(); ++i) {
    const Launch& launch = pending_.launches[i];
    if (!launch.kernel) continue;
    const auto words = [&](Batch& batch) {
      return std::span(batch.words).subspan(launch.first_word, launch.word_count);
    };
    if (launch.groups != recording.batch.launches[i].groups ||
        !std::ranges::equal(words(pending_), words(recording.batch))) {
      const CUDA_KERNEL_NODE_PARAMS parameters{launch.kernel,
                                               launch.groups,
                                               1,
                                               1,
                                               gpu::kGroupSize,
                                               1,
                                               1,
                                               0,
                                               arguments(pending_, launch)};
      driver().cuGraphExecKernelNodeSetParams(recording.executable.get(), *node, &parameters);
    }
    ++node;
  }
  recording.batch.launches = pending_.launches;
  recording.batch.words = pending_.words;
}

void Launcher::send() {
  try {
    follow_default_stream();
  } catch (const ffi::Error&) {
    launch_each(pending_);
    throw;
  }
  if (pending_.launches.size() < kMinRecorded) return launch_each(pending_);
  const auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
    return std::ranges::equal(recording.batch.launches, pending_.launches, {}, &Launch::kernel,
                              &Launch::kernel) &&
           recording.batch.calls == pending_.calls;
  });
  if (found == recordings_.end()) {
    launch_each(pending_);
    if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
    recordings_.push_front({pending_});
    return;
  }
  recordings_.splice(recordings_.begin(), recordings_, found);
  try {
    found->executable ? patch(*found) : record(*found);
    driver().cuGraphLaunch(found->executable.get(), stream_.get());
  } catch (const ffi::Error& error) {
    // Nothing has run yet. Another thread that synchronises the whole device spoils a capture.
    plugins::log_message(TENON_LOG_DEBUG,
                         "cuda: running without a graph: " + std::string(error.what()));
    recordings_.pop_front();
    launch_each(pending_);
  }
}

void Launcher::flush() {
  if (pending_.launches.empty()) return;
  is_idle_ = false;
  const auto clear = [](Batch* batch) {
    batch->launches.clear();
    batch->words.clear();
    batch->calls.clear();
    batch->programs.clear();
  };
  const std::unique_ptr<Batch, decltype(clear)> even_on_failure(&pending_, clear);
  send();
}

void Launcher::synchronize() {
  flush();
  if (!is_idle_) driver().cuStreamSynchronize(stream_.get());
  is_idle_ = true;
}

}  // namespace tenon::cuda
