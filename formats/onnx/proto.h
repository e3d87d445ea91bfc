// The messages of onnx.proto, as far as Tenon reads them. Every view points into the model's bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace tenon::formats::onnx {

using Names = std::vector<std::string_view>;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  std::vector<std::string_view> fixed_data;  // The pieces of raw_data, float_data or double_data.
  std::vector<int64_t> varint_data;          // int32_data, int64_data or uint64_data.
  bool is_external = false;
  std::string_view location, offset, length;
};

struct SparseTensorProto {
  TensorProto values, indices;
  std::vector<int64_t> dims;
};

struct TypeProto {
  enum class Kind { kMissing, kTensor, kSequence, kOptional, kOther };
  struct Dimension {
    int64_t value = -1;
    std::string_view name;
  };

  Kind kind = Kind::kMissing;
  int64_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
  std::vector<TypeProto> item;  // One, for a sequence or an optional.
};

struct ValueInfoProto {
  std::string_view name;
  TypeProto type;
};

struct GraphProto;

// A single value is held as a list of one.
struct AttributeProto {
  std::string_view name;
  std::string_view reference;  // In a function, the caller's attribute that this one stands for.
  bool is_list = false;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  Names texts;
  std::vector<TensorProto> tensors;
  std::vector<SparseTensorProto> sparse_tensors;
  std::vector<GraphProto> graphs;
  std::vector<TypeProto> types;
};

struct NodeProto {
  std::string_view name, op_type, overload;
  std::string_view domain;  // Empty for the default one.
  Names inputs, outputs;
  std::vector<AttributeProto> attributes;
  int64_t serial = 0;  // Its place among all nodes of the file.
};

struct GraphProto {
  std::vector<NodeProto> nodes;  // Each after those whose outputs it uses.
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs, outputs;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};
using Opsets = std::vector<Opset>;

struct FunctionProto {
  std::string_view name, domain, overload;
  GraphProto body;   // Its inputs and outputs have only names.
  Names attributes;  // Those without a default.
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

// Subgraphs, types and calls of functions may nest this deep.
inline constexpr int kMaxDepth = 48;

// These throw a compiler::Error for bytes that are cut short or are no such message.
ModelProto parse_model(std::string_view bytes);
TensorProto parse_tensor(std::string_view bytes);

}  // namespace tenon::formats::onnx
