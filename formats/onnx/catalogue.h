#pragma once

#include <map>
#include <string>
#include <variant>

#include "formats/onnx/node.h"
#include "formats/onnx/proto.h"

namespace tenon::formats::onnx {

// Such as "Relu" or "com.microsoft.Gelu".
std::string qualified_name(const NodeProto& node);

// The node's name or, if it has none, its first output's.
std::string_view label_of(const NodeProto& node);

// What a model's nodes can apply: Tenon's operators, else its own functions, else a plugin's.
class Catalogue {
 public:
  using Entry =
      std::variant<std::monostate, const Operator*, const FunctionProto*, const Operation*>;

  Catalogue(const ModelProto& model, const Environment& environment);

  Entry find(const NodeProto& node) const;

  struct Report {
    int64_t node_count = 0;             // About how many nodes the model will build.
    std::vector<std::string> warnings;  // For attributes that their operators do not have.
  };
  // Throws, with every missing operator, unless the model can be built from the catalogue.
  Report check(const ModelProto& model) const;

 private:
  const Environment& environment_;
  std::map<std::pair<std::string, std::string_view>, const FunctionProto*> functions_;
};

}  // namespace tenon::formats::onnx
