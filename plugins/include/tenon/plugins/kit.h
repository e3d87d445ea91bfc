// A whole plugin from a table of kernels that run on the host's memory:
//
//   void relu(const KernelCall& call) {
//     const auto x = call.operand(0).values<float>(), y = call.result().values<float>();
//     for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] < 0 ? 0 : x[i];
//   }
//
//   const TenonPlugin* tenon_plugin(const TenonHost* host) {
//     return plugin_of(host, {.name = "mine", .kernels = {{"relu", relu, {ffi::float32}}}});
//   }
//
// vocabulary.h lists the operations. To fuse nodes, pack weights or use a device, see backend.h.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/plugins/backend.h"

namespace tenon::plugins {

// One run of one node.
class KernelCall {
 public:
  // For its attributes.
  const Node& node() const { return graph_.nodes[0]; }

  size_t operand_count() const { return node().operands.size(); }
  TensorView operand(size_t index) const {
    return call_.input(graph_.operand(node(), index).input);
  }

  TensorView result(size_t index = 0) const {
    const Value& value = graph_.result(node(), index);
    if (value.output >= 0) return call_.output(value.output);
    if (index < unused_.size() && unused_[index]) return unused_[index];
    return allocate_result(index, call_.evaluate(value.shape));
  }

  // In place of `result`, for one whose size depends on data.
  TensorView allocate_result(size_t index, ffi::Extents shape) const {
    const Value& value = graph_.result(node(), index);
    if (value.output >= 0) return call_.allocate_output(value.output, shape);
    unused_.resize(node().results.size());
    return unused_[index] = ffi::Tensor::empty(value.dtype, shape);
  }

  // Integer attributes, with the values that their symbols have in this call.
  int64_t integer(std::string_view name) const { return call_.evaluate(node().dim(name)); }
  std::vector<int64_t> integers(std::string_view name) const {
    return call_.evaluate(node().dims(name));
  }

  // Scratch memory, aligned to 64 bytes. Ask at most once in a call.
  void* host_workspace(uint64_t bytes) const { return call_.host_workspace(bytes); }

  // The model's threads.
  Threads threads() const { return call_.threads(); }

  // Throws if the run must stop. A kernel that can take long calls it now and then.
  void poll() const { call_.poll(); }

 private:
  friend struct detail::Access;
  KernelCall(const Graph& graph, const Call& call) : graph_(graph), call_(call) {}

  const Graph& graph_;
  const Call& call_;
  mutable std::vector<ffi::Tensor> unused_;  // The host has no memory for results that nobody uses.
};

struct Kernel {
  std::string op;
  void (*run)(const KernelCall&) = nullptr;  // May be called from many threads at once.
  // It gets only nodes whose operands and results all have dtypes from this list. Empty allows any.
  std::vector<DType> dtypes = {};
  // Optional. Returns why the kernel cannot run a node, or null if it can.
  const char* (*decline)(const Graph&, const Node&) = nullptr;
  uint32_t strided_operands = 0;  // As in TenonClaim.
};

struct KernelTable {
  std::string name;  // What `--backend` takes.
  std::string version = "0";
  // With 0 the backend is used only when it is named; above 100 it is asked before `cpu`.
  int score = 0;
  std::vector<Kernel> kernels = {};        // A node gets the first that accepts it.
  std::vector<Operation> operations = {};  // Custom operations. Each needs a kernel of its name.
};

namespace detail {

// Each shared library has its own, set once and never destroyed.
[[gnu::visibility("hidden")]] inline const KernelTable* kernel_table;

class __attribute__((visibility("hidden"))) TableBackend {
 public:
  static Description describe() {
    return {kernel_table->name, kernel_table->version, kernel_table->operations};
  }
  static std::vector<Device> devices() { return {{"host", kernel_table->score}}; }

  TableBackend(int, const Options&) {}

  static void claim(const Graph& graph, std::span<Claim> claims) {
    for (size_t i = 0; i < claims.size(); ++i) {
      if (!graph.nodes[i].available) continue;
      if (const Kernel* kernel = choose(graph, graph.nodes[i], claims[i].reason)) {
        claims[i] = {static_cast<int>(i), kernel->strided_operands};
      }
    }
  }

  static Region compile(Graph graph) {
    std::string reason = "a region holds one node";
    const Kernel* kernel =
        graph.nodes.size() == 1 ? choose(graph, graph.nodes[0], reason) : nullptr;
    if (!kernel) throw Error("ValueError", kernel_table->name + " cannot compile this: " + reason);
    return {[run = kernel->run, kept = std::move(graph)](const Call& call) {
      constexpr int kOnlyNode[] = {0};
      call.step(kept.nodes[0].op.c_str(), kOnlyNode,
                [&] { run(Access::make<KernelCall>(kept, call)); });
    }};
  }

 private:
  // Empty if there is none.
  static std::string objection(const Kernel& kernel, const Graph& graph, const Node& node) {
    for (const std::vector<int>* values : {&node.operands, &node.results}) {
      for (const int value : *values) {
        const DType dtype = graph.values[value].dtype;
        if (!kernel.dtypes.empty() &&
            !std::count(kernel.dtypes.begin(), kernel.dtypes.end(), dtype)) {
          return "no kernel for " + dtype.name();
        }
      }
    }
    const char* reason = kernel.decline ? kernel.decline(graph, node) : nullptr;
    return !reason ? "" : *reason ? reason : "declined";
  }

  static const Kernel* choose(const Graph& graph, const Node& node, std::string& reason) {
    reason = "no kernel";
    for (const Kernel& kernel : kernel_table->kernels) {
      if (kernel.op != node.op) continue;
      reason = objection(kernel, graph, node);
      if (reason.empty()) return &kernel;
    }
    return nullptr;
  }
};

}  // namespace detail

// The plugin of a table. A shared library has one: only the first call's table counts.
[[gnu::visibility("hidden")]] inline const TenonPlugin* plugin_of(const TenonHost* host,
                                                                  KernelTable table) {
  [[maybe_unused]] static const auto* const first = detail::kernel_table =
      new KernelTable(std::move(table));
  return plugin_of<detail::TableBackend>(host);
}

}  // namespace tenon::plugins
