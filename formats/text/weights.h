// Large constants, which lie in a safetensors file beside the text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/constant.h"

namespace tenon::formats {

using Weights = std::vector<std::pair<std::string, compiler::Constant>>;

// Safetensors lacks some of the one-byte dtypes, so all that are not bool, i8 or u8 go as u8.
bool is_stored_as_bytes(abstract::DType dtype);

void write_weights(const std::string& path, const Weights& weights);

// Maps each file once. Files must lie under the folder of the program.
class WeightFiles {
 public:
  explicit WeightFiles(std::string program_path) : program_path_(std::move(program_path)) {}

  compiler::Constant load(const std::string& file, const std::string& key,
                          std::optional<abstract::DType> dtype);

 private:
  using Tensors = std::map<std::string, compiler::Constant>;
  const Tensors& open(const std::string& file);

  std::string program_path_;
  std::map<std::string, Tensors> files_;
};

}  // namespace tenon::formats
