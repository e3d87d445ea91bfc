// The backend "opaque": the reference kernels behind memory that the host cannot address, and a
// queue with a thread of its own. It is used only when it is named. Two variables steer it:
//
//   TENON_OPAQUE_FAIL=KIND:N    Fails the Nth event of a kind, once, counting from 1 since the
//   value
//                               last changed. KIND is `allocate`, `copy`, `launch` (a region's
//                               call), `kernel` (its work, later, on the queue) or `any`. What
//                               follows N is ignored, so "copy:1 again" starts a new count.
//   TENON_OPAQUE_DECLINE=a,b    Leaves these operations to other backends.
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "backends/reference/kernels.h"

namespace {

using namespace tenon::plugins;

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

bool is_due_to_fail(const std::string& kind) {
  static std::mutex mutex;
  static auto& armed = *new std::string;
  static long count = 0;
  const std::string setting = variable("TENON_OPAQUE_FAIL");
  const std::lock_guard lock(mutex);
  if (std::exchange(armed, setting) != setting) count = 0;
  if (!setting.starts_with(kind + ":") && !setting.starts_with("any:")) return false;
  return ++count == std::stol(setting.substr(setting.find(':') + 1));
}

void fail_if(bool due, const std::string& kind) {
  if (due)
    throw Error(kind == "allocate" ? "MemoryError" : "RuntimeError", "injected failure: " + kind);
}

class Queue {
 public:
  ~Queue() {
    change([&] { closing_ = true; });
    thread_.join();
  }

  void push(std::function<void()> work) {
    change([&] { backlog_.push_back(std::move(work)); });
  }

  void drain() {
    change([&] { draining_ = true; });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return backlog_.empty(); });
    draining_ = false;
  }

  void wait() {
    drain();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  // The newest work is held back, so that a host that forgets to wait always sees stale data.
  static constexpr size_t kHeldBack = 4;

  template <class Change>
  void change(Change how) {
    const std::lock_guard lock(mutex_);
    how();
    changed_.notify_all();
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock,
                    [&] { return closing_ || backlog_.size() > (draining_ ? 0 : kHeldBack); });
      if (closing_) return;
      const std::function<void()>& work = backlog_.front();
      lock.unlock();
      try {
        work();
      } catch (...) {
        if (!failure_) failure_ = std::current_exception();
      }
      change([&] { backlog_.pop_front(); });
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> backlog_;
  std::exception_ptr failure_;
  bool draining_ = false;
  bool closing_ = false;
  std::thread thread_{[this] { serve(); }};
};

// A handle is no valid address, and is never used twice.
class Memory {
 public:
  void* allocate(uint64_t bytes) {
    const tenon::ffi::Tensor block = tenon::ffi::Tensor::empty(tenon::ffi::uint8, {int64_t(bytes)});
    std::memset(block.data(), 0xff, bytes);
    const std::lock_guard lock(mutex_);
    void* const handle = reinterpret_cast<void*>(next_handle_ += uintptr_t{1} << 20);
    blocks_[handle] = block;
    return handle;
  }

  void release(void* handle) noexcept {
    const std::lock_guard lock(mutex_);
    if (blocks_.erase(handle) == 0) std::abort();
  }

  char* address(TenonPlace place, uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.find(place.data);
    if (found == blocks_.end())
      throw Error("ValueError", "opaque was given memory that is not, or no longer, its own");
    if (place.offset + bytes > found->second.bytes())
      throw Error("ValueError", "opaque was sent beyond a buffer");
    return static_cast<char*>(found->second.data()) + place.offset;
  }

  ~Memory() {
    if (!blocks_.empty())
      log_message(TENON_LOG_WARNING, "opaque was closed with buffers that were never released");
  }

 private:
  std::mutex mutex_;
  std::map<void*, tenon::ffi::Tensor> blocks_;
  uintptr_t next_handle_ = uintptr_t{0xdead} << 48;
};

// A call's arguments, copied so that they last until the queue gets to them.
class Job : TenonLaunch {
 public:
  Job(const Graph& graph, const Call& call, Memory& memory)
      : TenonLaunch{sizeof(TenonLaunch), nullptr, nullptr, lend_workspace, size_output},
        graph_(graph),
        call_(&call),
        memory_(memory) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) operands_.emplace_back().hold(call.input(i));
    for (size_t i = 0; i < graph.outputs.size(); ++i) operands_.emplace_back().hold(call.output(i));
    for (const Value& value : graph.values) keep_symbols(value.shape);
    for (const Attribute& attribute : graph.nodes[0].attributes) keep_symbols(attribute.integers);
    symbols = symbols_.data();
  }

  void run(const Kernel& kernel) {
    std::vector<TenonValue> arguments{tenon_pointer(static_cast<TenonLaunch*>(this))};
    for (Operand& operand : operands_) {
      operand.resolve(memory_);
      arguments.push_back(tenon_tensor_view(&operand.tensor));
    }
    using detail::Access;
    const auto call = Access::make<Call>(arguments.data(), int(graph_.inputs.size()));
    kernel.run(Access::make<KernelCall>(graph_, call));
  }

 private:
  struct Operand {
    void hold(TensorView view) {
      extents.assign(view.shape().begin(), view.shape().end());
      extents.insert(extents.end(), view.strides().begin(), view.strides().end());
      tensor = view.dl_tensor();
      tensor.shape = extents.data();
      tensor.strides = extents.data() + tensor.ndim;
    }

    void resolve(Memory& memory) {
      if (TensorView(tensor).size() > 0)
        tensor.data = memory.address(place_of(tensor), size_of(DType(tensor.dtype)));
      tensor.byte_offset = 0;
      tensor.device = tenon::ffi::cpu;
    }

    DLTensor tensor;
    std::vector<int64_t> extents;
  };

  void keep_symbols(const Shape& dims) {
    for (const Dim dim : dims) {
      if (dim.is_constant()) continue;
      symbols_.resize(std::max<size_t>(symbols_.size(), dim.symbol + 1));
      symbols_[dim.symbol] = call_->evaluate(dim);
    }
  }

  // The kernels work in host memory, which the host's workspace for this device is not.
  static int lend_workspace(const TenonLaunch* launch, uint64_t bytes, TenonPlace* place,
                            TenonValue*) {
    std::vector<char>& workspace = static_cast<const Job*>(launch)->workspace_;
    workspace.resize(bytes);
    *place = {workspace.data(), 0};
    return 0;
  }

  // Only for a job that runs before its call returns.
  static int size_output(const TenonLaunch* launch, int32_t output, const int64_t* shape,
                         TenonValue* error) {
    const auto& self = *static_cast<const Job*>(launch);
    if (self.call_->raw().allocate_output(&self.call_->raw(), output, shape, error) != 0) return 1;
    Operand& operand = self.operands_[self.graph_.inputs.size() + output];
    operand.hold(self.call_->output(output));
    operand.resolve(self.memory_);
    return 0;
  }

  const Graph& graph_;
  const Call* call_;
  Memory& memory_;
  mutable std::deque<Operand> operands_;
  mutable std::vector<char> workspace_;
  std::vector<int64_t> symbols_;
};

class Opaque {
 public:
  static Description describe() { return {"opaque", "1.0.0"}; }
  static std::vector<Device> devices() { return {{"simulated device", 0, {kDLExtDev, 0}}}; }

  Opaque(int, const Options& options) : ignores_pitch_(options.get("fault") == "ignores_pitch") {
    for (const Kernel& kernel : tenon::reference::all_kernels()) kernels_[kernel.op] = kernel;
  }

  void claim(const Graph& graph, std::span<Claim> claims) const {
    const std::string declined = "," + variable("TENON_OPAQUE_DECLINE") + ",";
    for (size_t i = 0; i < claims.size(); ++i) {
      const std::string& op = graph.nodes[i].op;
      const bool takes =
          kernels_.contains(op) && declined.find("," + op + ",") == std::string::npos;
      claims[i] = takes ? Claim{int(i), kAllOperands} : Claim{.reason = "no kernel"};
    }
  }

  Region compile(const Graph& offered) {
    const auto graph = std::make_shared<const Graph>(offered);
    return {[this, graph, &kernel = kernels_.at(graph->nodes[0].op)](const Call& call) {
      fail_if(is_due_to_fail("launch"), "launch");
      const auto work = [graph, &kernel, job = std::make_shared<Job>(*graph, call, memory_),
                         due = is_due_to_fail("kernel")] {
        fail_if(due, "kernel");
        job->run(kernel);
      };
      if (kernel.op != "nonzero") return call.queue<Queue>().push(work);
      call.queue<Queue>().drain();
      work();
    }};
  }

  static std::unique_ptr<Queue> create_queue() { return std::make_unique<Queue>(); }
  static void wait(Queue& queue) { queue.wait(); }

  void* allocate(uint64_t bytes) {
    fail_if(is_due_to_fail("allocate"), "allocate");
    return memory_.allocate(bytes);
  }
  void release(void* data) noexcept { memory_.release(data); }

  void copy(Queue& queue, TenonCopy copy) {
    fail_if(is_due_to_fail("copy"), "copy");
    if (copy.rows == 0) return;
    if (ignores_pitch_) copy.source_pitch = copy.bytes;
    const auto reach = [&](uint64_t pitch) { return (copy.rows - 1) * pitch + copy.bytes; };
    std::string staged;
    if (copy.direction == TENON_HOST_TO_DEVICE)
      staged.assign(static_cast<char*>(copy.source.data) + copy.source.offset,
                    reach(copy.source_pitch));
    queue.push([this, copy, staged = std::move(staged), read = reach(copy.source_pitch),
                written = reach(copy.target_pitch)] {
      const char* from = copy.direction == TENON_HOST_TO_DEVICE
                             ? staged.data()
                             : memory_.address(copy.source, read);
      char* to = copy.direction == TENON_DEVICE_TO_HOST
                     ? static_cast<char*>(copy.target.data) + copy.target.offset
                     : memory_.address(copy.target, written);
      for (uint64_t row = 0; row < copy.rows; ++row)
        std::memcpy(to + row * copy.target_pitch, from + row * copy.source_pitch, copy.bytes);
    });
  }

 private:
  bool ignores_pitch_;  // For the test of the conformance check.
  std::map<std::string, Kernel> kernels_;
  Memory memory_;
};

}  // namespace

const TenonPlugin* tenon_plugin(const TenonHost* host) { return plugin_of<Opaque>(host); }
