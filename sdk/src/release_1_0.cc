// The functions that take Options, under the names by which programs that were linked against
// release 1.0 call them. Their Options are shorter.
#include "tenon/sdk/jit.h"
#include "tenon/sdk/model.h"

namespace tenon::release_1_0 {

struct OldOptions {
  std::string backend;
  int threads;
  std::string precision;
  StatePairs state;
  std::optional<uint64_t> seed;
  std::vector<std::string> plugin_paths;
  std::map<std::string, std::string> backend_options;
  std::vector<std::string> trainable;
  size_t memory_budget;
  double timeout;
  bool optimise;
};

namespace {

Options upgraded(const OldOptions& old) {
  return {.backend = old.backend,
          .threads = old.threads,
          .precision = old.precision,
          .state = old.state,
          .seed = old.seed,
          .plugin_paths = old.plugin_paths,
          .backend_options = old.backend_options,
          .trainable = old.trainable,
          .memory_budget = old.memory_budget,
          .timeout = old.timeout,
          .optimise = old.optimise};
}

}  // namespace

using Traced = std::function<NamedArrays(const NamedArrays&)>;

// clang-format off
Model load(const std::string& path, const OldOptions& options)
    asm("_ZN5tenon4loadERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_7OptionsE");
Model load_from_memory(std::string_view contents, const OldOptions& options,
                       const std::optional<std::string>& folder)
    asm("_ZN5tenon16load_from_memoryESt17basic_string_viewIcSt11char_traitsIcEERKNS_7OptionsE"
        "RKSt8optionalINSt7__cxx1112basic_stringIcS2_SaIcEEEE");
Model trace(const Traced& function, const std::vector<Port>& inputs, const OldOptions& options)
    asm("_ZN5tenon5traceERKSt8functionIFSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
        "NS_5ArrayESt4lessIS7_ESaISt4pairIKS7_S8_EEERKSF_EERKSt6vectorINS_4PortESaISN_EERKNS_7OptionsE");
// A constructor. What it takes by value is passed by address, and destroyed by the caller.
void construct_cache(void* place, const OldOptions& options)
    asm("_ZN5tenon6detail8JitCacheC1ENS_7OptionsE");
// clang-format on

Model load(const std::string& path, const OldOptions& options) {
  return tenon::load(path, upgraded(options));
}

Model load_from_memory(std::string_view contents, const OldOptions& options,
                       const std::optional<std::string>& folder) {
  return tenon::load_from_memory(contents, upgraded(options), folder);
}

Model trace(const Traced& function, const std::vector<Port>& inputs, const OldOptions& options) {
  return tenon::trace(function, inputs, upgraded(options));
}

void construct_cache(void* place, const OldOptions& options) {
  new (place) detail::JitCache(upgraded(options));
}

}  // namespace tenon::release_1_0
