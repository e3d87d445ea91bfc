#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/onnx/import.h"
#include "formats/onnx/proto.h"

namespace tenon::formats::onnx {

// The files beside a model that hold its weights, each mapped once.
//
// A model may come from anyone, so neither a location nor a symbolic link may lead out of its
// folder. The one exception is the Hugging Face cache, whose snapshots link to its own blobs.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::optional<std::string> folder) : folder_(std::move(folder)) {}

  // The `size` bytes of an external tensor.
  OnnxBytes read(const TensorProto& tensor, size_t size);

 private:
  const OnnxBytes& open(const std::string& location);

  std::optional<std::string> folder_;
  std::map<std::string, OnnxBytes> files_;
};

}  // namespace tenon::formats::onnx
