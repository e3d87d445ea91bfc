#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "sdk/src/compilation.h"

namespace tenon::internal {

// Compiles a model whose ranks depend on its inputs, once for each case that it meets. Threads may
// share it.
class Specialiser {
 public:
  explicit Specialiser(const formats::DeferredImport& first);

  std::shared_ptr<const Compilation> compilation_for(const Pipeline& pipeline, const Source& source,
                                                     ffi::ValueSpan arguments);

 private:
  using Case = std::pair<std::string, std::shared_ptr<const Compilation>>;
  static constexpr size_t kKept = 32;

  // Returns whether any of it is new.
  bool learn(const formats::DeferredImport& request);
  formats::OnnxOptions facts_of(ffi::ValueSpan arguments) const;

  std::mutex mutex_;
  std::vector<compiler::Input> inputs_;
  std::set<std::string> values_, ranks_, shapes_;
  size_t lessons_ = 0;      // How often those have grown.
  std::deque<Case> cases_;  // The latest first.
};

}  // namespace tenon::internal
