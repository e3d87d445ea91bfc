// A region that is about to be called, as a check of its backend sees it.
#pragma once

#include <functional>
#include <map>

#include "compiler/ir/program.h"

namespace tenon::runtime {

class Backend;

struct RegionCall {
  const compiler::Program& program;
  std::vector<const compiler::Node*> nodes;
  const compiler::ValueIds& outputs;
  std::shared_ptr<const Backend> backend;
  std::map<std::string, compiler::Dim> sizes;  // The value of each symbol.
  // A dense copy of one of the values that it reads.
  std::function<compiler::Constant(compiler::ValueId)> read;
};

// It stops the run by throwing.
using RegionWatcher = std::function<void(const RegionCall&)>;

}  // namespace tenon::runtime
