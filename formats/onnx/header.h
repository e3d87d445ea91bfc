// What an ONNX file says of itself.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tenon::formats {

struct OnnxHeader {
  std::string producer, domain, description, graph_name, graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> metadata;
};

// For a model that has been imported, and so is well formed.
OnnxHeader read_onnx_header(std::string_view model);

}  // namespace tenon::formats
