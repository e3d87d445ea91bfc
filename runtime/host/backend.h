// A plugin's device, opened for one model. Failures are thrown as ffi::Error.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/host/services.h"
#include "tenon/ffi/error.h"
#include "tenon/plugins/loader.h"

namespace tenon::runtime {

using BackendOptions = std::map<std::string, std::string>;

// Calls one of the ABI's functions, whose last argument takes the error.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  TenonValue error = tenon_none();
  if (function(arguments..., &error) != 0) throw ffi::Error::adopt(error);
}

// A compiled region. It must not outlive its backend.
struct Kernel {
  std::shared_ptr<const TenonFunction> function;
  std::vector<uint8_t> absorbed;

  void operator()(const TenonValue* arguments, size_t count) const {
    checked(function->call, function->self, arguments, static_cast<int32_t>(count));
  }
};

class BackendCache;

class Backend {
 public:
  Backend(const plugins::Candidate& candidate, int device, const BackendOptions& options,
          Services services = {}, bool is_named = false);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend();

  std::string name() const { return plugin_.name; }
  const TenonPlugin& plugin() const { return plugin_; }
  // Whether the user asked for it, so that no other may stand in for it.
  bool is_named() const { return is_named_; }
  const Services& services() const { return services_; }
  void* context() const { return context_; }
  DLDevice device() const { return device_; }
  bool shares_tensors() const { return shares_tensors_; }
  // Names where its tensors lie: the backend itself, or null for host memory.
  const Backend* memory() const { return device_.device_type == kDLCPU ? nullptr : this; }

  std::vector<TenonClaim> claim(const TenonGraph& graph) const;
  Kernel compile(const TenonGraph& graph) const;

 private:
  TenonPlugin plugin_;
  DLDevice device_;
  bool shares_tensors_, is_named_;
  Services services_;
  std::unique_ptr<const BackendCache> cache_;
  TenonServices lent_;
  void* context_ = nullptr;
};

using Backends = std::vector<std::shared_ptr<const Backend>>;

std::string warning_of_failure_to_open(std::string_view backend, const ffi::Error& error);

// The backends in the order in which they are asked: `preferred` ("name" or "name:device"), if not
// empty, and then the rest by score. A preferred backend keeps other accelerators out. Any other
// that cannot be opened is left out, and adds to `warnings`.
Backends open_backends(const plugins::Discovery& discovery, const std::string& preferred,
                       const BackendOptions& options, std::vector<std::string>& warnings,
                       Services services = {});

}  // namespace tenon::runtime
