#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/onnx/import.h"
#include "formats/onnx/proto.h"

namespace tenon::formats::onnx {

// The files beside a model that hold its weights, each mapped once.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::optional<std::string> model_path)
      : model_path_(std::move(model_path)) {}

  // The `size` bytes of an external tensor.
  OnnxBytes read(const TensorProto& tensor, size_t size);

 private:
  const OnnxBytes& open(const std::string& location);

  std::optional<std::string> model_path_;
  std::map<std::string, OnnxBytes> files_;
};

}  // namespace tenon::formats::onnx
