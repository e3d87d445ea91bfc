// What the schemas of ONNX and ONNX Runtime allow a node to have, so that nothing is passed over in
// silence. tests/onnx/schemas_test.py holds the table, and the importers, to those schemas.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon::formats::onnx {

struct Schema {
  std::string_view name;  // As in Operator.
  size_t most_inputs;     // In any opset.
  // Names, apart by spaces. `name>=N` came with opset N, and `name<N` went with it.
  std::string_view attributes;

  bool has_attribute(std::string_view attribute, int64_t opset) const;
};

// Of an operator that Tenon imports.
const Schema& schema_of(std::string_view name);

}  // namespace tenon::formats::onnx
