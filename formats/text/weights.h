// Large constants, which lie in a safetensors file beside the text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/infer/specialise.h"
#include "compiler/ir/constant.h"

namespace tenon::formats {

using Weights = std::vector<std::pair<std::string, compiler::Constant>>;

// Safetensors lacks some of the one-byte dtypes, so all that are not bool, i8 or u8 go as u8.
bool is_stored_as_bytes(abstract::DType dtype);

// The text and its weights are two files, which cannot be replaced at once. Both carry this digest
// of the weights, so that a pair from different saves is refused.
std::string digest_of(const Weights& weights);

void write_weights(const std::string& path, const Weights& weights, const std::string& digest);

// Maps each file once. Files must lie under the folder of the program.
class WeightFiles {
 public:
  explicit WeightFiles(std::string program_path) : program_path_(std::move(program_path)) {}

  compiler::Constant load(const compiler::WeightRequest& request);

 private:
  struct File {
    std::map<std::string, compiler::Constant> tensors;
    std::string digest;  // Empty if it carries none.
  };

  const File& open(const std::string& file);
  void check_digest(const compiler::WeightRequest& request, const File& file) const;

  std::string program_path_;
  std::map<std::string, File> files_;
};

}  // namespace tenon::formats
