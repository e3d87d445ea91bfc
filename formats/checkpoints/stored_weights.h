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
  std::string name_in_file = {};  // If that is not the name that architectures know it by.
};

using StoredTensors = std::map<std::string, StoredWeights>;

// Low-rank updates: a layer with "lora_A" and "lora_B" adds B A x times the scale.
struct Adapter {
  StoredTensors tensors;
  double scale = 0;
};

}  // namespace tenon::formats::checkpoints
