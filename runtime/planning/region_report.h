#pragma once

#include <string>
#include <vector>

#include "compiler/ir/program.h"

namespace tenon::runtime {

// Nodes that one backend compiled to one function.
struct RegionReport {
  struct Entry {
    const compiler::Node* node;  // Of the lowered program.
    std::string declined;        // Why earlier backends passed it over: "cpu: takes no f64".
  };

  std::string backend;
  std::vector<Entry> nodes;
  compiler::ValueIds inputs, outputs;
};

}  // namespace tenon::runtime
