// Makes a plugin of a C++ class, for backends that fuse nodes, pack weights or have a device.
// A backend that is only a list of kernels needs less: see kit.h.
//
//   class Mine {
//    public:
//     static Description describe();         // Called once.
//     static std::vector<Device> devices();  // Called once. Throw to say why there is none.
//
//     Mine(int device, const Options& options);  // One object serves one model.
//     void claim(const Graph& graph, std::span<Claim> claims);  // A claim for each node.
//     Region compile(const Graph& graph);
//
//     // Only for a backend whose calls return before they finish. Queue is any type.
//     std::unique_ptr<Queue> create_queue();
//     void wait(Queue& queue);
//
//     // Only for memory that the host cannot address. Without queues, `copy` takes only `copy`.
//     void* allocate(uint64_t bytes);
//     void release(void* data) noexcept;
//     void copy(Queue& queue, const TenonCopy& copy);
//   };
//   const TenonPlugin* tenon_plugin(const TenonHost* host) { return plugin_of<Mine>(host); }
//
// Whatever these throw reaches the user as an error. abi.h has the rules of ownership and threads.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/plugins/abi.h"
#include "tenon/plugins/cache.h"
#include "tenon/plugins/call.h"
#include "tenon/plugins/graph.h"
#include "tenon/plugins/operation.h"

namespace tenon::plugins {

struct Description {
  std::string name;  // What `--backend` takes.
  std::string version = "0";
  std::vector<Operation> operations = {};
};

struct Device {
  std::string name;
  // Backends are asked in falling order of score: `reference` has 1 and `cpu` 100. One with 0 is
  // used only when it is named.
  int score = 0;
  DLDevice memory = ffi::cpu;
  bool shares_tensors = false;  // As in TenonDevice.
};

// Every backend is given "threads" and "precision". Valid until the constructor returns.
class Options {
 public:
  std::string get(std::string_view name, const std::string& otherwise = "") const {
    for (const TenonOption& option : options_) {
      if (option.name == name) return option.value;
    }
    return otherwise;
  }

  // What the host lends. Both may be kept for as long as the backend lives.
  Threads threads() const { return Threads(services_ ? services_->threads : nullptr); }
  Cache cache() const { return Cache(services_ ? services_->cache : nullptr); }

 private:
  friend struct detail::Access;
  explicit Options(std::span<const TenonOption> options) : options_(options) {
    for (const TenonOption& option : options) {
      if (option.name == std::string_view(TENON_SERVICES_OPTION))
        services_ = reinterpret_cast<const TenonServices*>(option.value);
    }
  }

  std::span<const TenonOption> options_;
  const TenonServices* services_ = nullptr;
};

inline constexpr uint32_t kAllOperands = ~uint32_t{0};

struct Claim {
  // Not negative to claim the node. Nodes with the same group become one region, though the host
  // cuts a group where something outside it must run between two of its nodes.
  int group = -1;
  uint32_t strided_operands = 0;  // Bit i allows operand i any strides, zero and negative too.
  std::string reason = {};        // Why the node was declined, for `tenon explain`.
};

struct Region {
  // May be called from many threads at once. Through Call::step it can be stopped and profiled.
  std::function<void(const Call&)> run;
  // Positions in Graph::inputs of the constants that `run` has its own copy of, and will not read.
  std::vector<int> absorbed = {};
};

// Writes to the host's log, at TENON_LOG_DEBUG or TENON_LOG_WARNING.
[[gnu::visibility("hidden")]] inline void log_message(int level, const std::string& message);

// The plugin of a class like the one above. It is built once, and never destroyed.
template <class Backend>
[[gnu::visibility("hidden")]] const TenonPlugin* plugin_of(const TenonHost* host);

}  // namespace tenon::plugins

#include "tenon/plugins/detail/adapter.h"
