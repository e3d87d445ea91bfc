#pragma once

#include <map>
#include <string>

#include "compiler/ops/blocks.h"

namespace tenon::formats::checkpoints {

// A tensor of a checkpoint, where it lies in the file.
struct StoredWeights {
  compiler::Constant constant;
  // If there is one, the constant is u8, with a row's bytes on its last axis.
  const compiler::BlockFormat* blocks = nullptr;
};

using StoredTensors = std::map<std::string, StoredWeights>;

}  // namespace tenon::formats::checkpoints
