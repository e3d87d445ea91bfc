// The case labels are the field numbers of onnx.proto. Fields of other numbers are skipped.
//
// A field that is not a list may still occur several times. As the wire format says, the last
// number or string then counts, and messages are merged.
#include "formats/onnx/proto.h"

#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <protozero/pbf_reader.hpp>

#include "compiler/ir/error.h"
#include "formats/onnx/node_order.h"

namespace tenon::formats::onnx {
namespace {

using compiler::fail;
using protozero::pbf_wire_type;

// The occurrences of one message. Reading them one after another merges them.
using Message = std::vector<std::string_view>;

// One field of a message, already read, so that asking for another wire type is a mere error.
class Field {
 public:
  explicit Field(std::string_view message) : reader_(message.data(), message.size()) {}
  explicit Field(const Message& message) : rest_(message.rbegin(), message.rend()) {}

  bool next() {
    while (!reader_.next()) {
      if (rest_.empty()) return false;
      reader_ = protozero::pbf_reader(rest_.back().data(), rest_.back().size());
      rest_.pop_back();
    }
    const char* start = reader_.data().data();
    if (is(pbf_wire_type::varint)) {
      integer_ = reader_.get_int64();
    } else if (is(pbf_wire_type::length_delimited)) {
      const protozero::data_view view = reader_.get_view();
      bytes_ = {view.data(), view.size()};
    } else {
      reader_.skip();
      bytes_ = {start, reader_.data().data()};
    }
    return true;
  }

  uint32_t number() const { return reader_.tag(); }

  int64_t integer() const {
    if (!is(pbf_wire_type::varint)) throw protozero::unknown_pbf_wire_type_exception();
    return integer_;
  }

  // The contents of a string, a message, a packed list or a fixed-width number.
  std::string_view bytes() const {
    if (is(pbf_wire_type::varint)) throw protozero::unknown_pbf_wire_type_exception();
    return bytes_;
  }

  void append_to(std::vector<int64_t>& list) const {
    if (is(pbf_wire_type::varint)) return list.push_back(integer_);
    const char *at = bytes_.data(), *end = at + bytes_.size();
    while (at != end) list.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
  }

  void append_to(std::vector<double>& list) const {
    size_t at = 0;
    for (float value; at + sizeof value <= bytes().size(); at += sizeof value) {
      std::memcpy(&value, bytes_.data() + at, sizeof value);
      list.push_back(value);
    }
  }

 private:
  bool is(pbf_wire_type type) const { return reader_.wire_type() == type; }

  protozero::pbf_reader reader_;
  Message rest_;  // The occurrences still to be read, the next one last.
  int64_t integer_ = 0;
  std::string_view bytes_;
};

static_assert(std::endian::native == std::endian::little, "Weights are used where they lie.");

// Each occurrence of the field of this number.
Message occurrences(const Message& message, uint32_t number) {
  Message found;
  for (Field field(message); field.next();) {
    if (field.number() == number) found.push_back(field.bytes());
  }
  return found;
}

std::string_view string_of(std::string_view message, uint32_t number) {
  const Message found = occurrences({message}, number);
  return found.empty() ? std::string_view() : found.back();
}

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void check_depth(int depth) {
  if (depth > kMaxDepth) fail("subgraphs or types nest deeper than the limit of {}", kMaxDepth);
}

void read_external_entry(std::string_view message, TensorProto& tensor) {
  const std::string_view key = string_of(message, 1), value = string_of(message, 2);
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = value;
  if (key == "length") tensor.length = value;
}

// clang-format off
TensorProto read_tensor(const Message& message) {
  TensorProto tensor;
  std::optional<std::string_view> raw_data;
  for (Field field(message); field.next();) {
    switch (field.number()) {
      case 1: field.append_to(tensor.dims); break;
      case 2: tensor.data_type = field.integer(); break;
      case 4: case 10: tensor.fixed_data.push_back(field.bytes()); break;
      case 5: case 7: case 11: field.append_to(tensor.varint_data); break;
      case 8: tensor.name = field.bytes(); break;
      case 9: raw_data = field.bytes(); break;
      case 13: read_external_entry(field.bytes(), tensor); break;
      case 14: tensor.is_external = field.integer() == 1; break;
    }
  }
  if (raw_data) tensor.fixed_data.push_back(*raw_data);
  return tensor;
}

SparseTensorProto read_sparse_tensor(const Message& message) {
  SparseTensorProto sparse{.values = read_tensor(occurrences(message, 1)),
                           .indices = read_tensor(occurrences(message, 2))};
  for (Field field(message); field.next();) {
    if (field.number() == 3) field.append_to(sparse.dims);
  }
  return sparse;
}

std::vector<TypeProto::Dimension> read_shape(const Message& message) {
  std::vector<TypeProto::Dimension> shape;
  for (const std::string_view entry : occurrences(message, 1)) {
    TypeProto::Dimension& dimension = shape.emplace_back();
    for (Field field(entry); field.next();) {
      if (field.number() == 1) dimension = {.value = field.integer()};
      if (field.number() == 2) dimension = {.name = field.bytes()};
    }
  }
  return shape;
}

TypeProto read_tensor_type(const Message& message) {
  TypeProto type{TypeProto::Kind::kTensor};
  for (Field field(message); field.next();) {
    if (field.number() == 1) type.data_type = field.integer();
  }
  if (const Message shape = occurrences(message, 2); !shape.empty()) type.shape = read_shape(shape);
  return type;
}

TypeProto read_type(const Message& message, int depth) {
  enum { kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8, kOptional = 9 };
  check_depth(depth);
  // These are a oneof, in which each kind drops what was read of another.
  uint32_t kind = 0;
  Message value;
  for (Field field(message); field.next();) {
    switch (field.number()) {
      case kTensor: case kSequence: case kMap: case kOpaque: case kSparseTensor: case kOptional:
        if (field.number() != kind) value.clear();
        kind = field.number();
        value.push_back(field.bytes());
    }
  }
  if (kind == 0) return {};
  if (kind == kTensor) return read_tensor_type(value);
  if (kind != kSequence && kind != kOptional) return {TypeProto::Kind::kOther};
  return {.kind = kind == kSequence ? TypeProto::Kind::kSequence : TypeProto::Kind::kOptional,
          .item = {read_type(occurrences(value, 1), depth + 1)}};
}

ValueInfoProto read_value_info(std::string_view message) {
  return {string_of(message, 1), read_type(occurrences({message}, 2), 0)};
}

Opset read_opset(std::string_view message) {
  Opset opset;
  for (Field field(message); field.next();) {
    if (field.number() == 1) opset.domain = plain_domain(field.bytes());
    if (field.number() == 2) opset.version = field.integer();
  }
  return opset;
}

// Reads the messages that hold nodes, which it numbers.
class ModelReader {
 public:
  ModelProto read(std::string_view message) {
    ModelProto model;
    Message main;
    std::vector<std::string_view> functions;
    for (Field field(message); field.next();) {
      switch (field.number()) {
        case 1: model.ir_version = field.integer(); break;
        case 7: main.push_back(field.bytes()); break;
        case 8: model.opsets.push_back(read_opset(field.bytes())); break;
        case 25: functions.push_back(field.bytes()); break;
      }
    }
    model.graph = graph(main, 0);
    for (const std::string_view each : functions) model.functions.push_back(function(each));
    if (main.empty()) fail("the file has no graph: it is truncated, or is not an ONNX model");
    if (model.opsets.empty()) fail("the model imports no opset: it is truncated, or older than ONNX 1.0");
    return model;
  }

 private:
  AttributeProto attribute(std::string_view message, int depth) {
    enum { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
    AttributeProto result;
    int64_t type = 0;
    Message tensor, subgraph, type_proto, sparse_tensor;
    for (Field field(message); field.next();) {
      switch (field.number()) {
        case 1: result.name = field.bytes(); break;
        case 2: result.reals.clear(); field.append_to(result.reals); break;
        case 3: result.integers = {field.integer()}; break;
        case 4: result.texts = {field.bytes()}; break;
        case 5: tensor.push_back(field.bytes()); break;
        case 6: subgraph.push_back(field.bytes()); break;
        case 7: field.append_to(result.reals); break;
        case 8: field.append_to(result.integers); break;
        case 9: result.texts.push_back(field.bytes()); break;
        case 10: result.tensors.push_back(read_tensor({field.bytes()})); break;
        case 11: result.graphs.push_back(graph({field.bytes()}, depth + 1)); break;
        case 14: type_proto.push_back(field.bytes()); break;
        case 15: result.types.push_back(read_type({field.bytes()}, 0)); break;
        case 20: type = field.integer(); break;
        case 21: result.reference = field.bytes(); break;
        case 22: sparse_tensor.push_back(field.bytes()); break;
        case 23: result.sparse_tensors.push_back(read_sparse_tensor({field.bytes()})); break;
      }
    }
    if (!tensor.empty()) result.tensors.push_back(read_tensor(tensor));
    if (!subgraph.empty()) result.graphs.push_back(graph(subgraph, depth + 1));
    if (!type_proto.empty()) result.types.push_back(read_type(type_proto, 0));
    if (!sparse_tensor.empty()) result.sparse_tensors.push_back(read_sparse_tensor(sparse_tensor));
    result.is_list = type == kFloats || type == kInts || type == kStrings;
    // A proto3 writer leaves out a value that is zero or empty.
    if (type == kFloat) result.reals.resize(1);
    if (type == kInt) result.integers.resize(1);
    if (type == kString) result.texts.resize(1);
    return result;
  }

  NodeProto node(std::string_view message, int depth) {
    NodeProto result{.serial = node_count_++};
    for (Field field(message); field.next();) {
      switch (field.number()) {
        case 1: result.inputs.push_back(field.bytes()); break;
        case 2: result.outputs.push_back(field.bytes()); break;
        case 3: result.name = field.bytes(); break;
        case 4: result.op_type = field.bytes(); break;
        case 5: result.attributes.push_back(attribute(field.bytes(), depth)); break;
        case 7: result.domain = plain_domain(field.bytes()); break;
        case 8: result.overload = field.bytes(); break;
      }
    }
    return result;
  }

  // The types in value_info are not read: exporters get them wrong, and Tenon infers its own.
  GraphProto graph(const Message& message, int depth) {
    check_depth(depth);
    GraphProto result;
    for (Field field(message); field.next();) {
      switch (field.number()) {
        case 1: result.nodes.push_back(node(field.bytes(), depth)); break;
        case 5: result.initializers.push_back(read_tensor({field.bytes()})); break;
        case 11: result.inputs.push_back(read_value_info(field.bytes())); break;
        case 12: result.outputs.push_back(read_value_info(field.bytes())); break;
        case 15: result.sparse_initializers.push_back(read_sparse_tensor({field.bytes()})); break;
      }
    }
    sort_by_use(result.nodes);
    return result;
  }

  FunctionProto function(std::string_view message) {
    FunctionProto result;
    for (Field field(message); field.next();) {
      switch (field.number()) {
        case 1: result.name = field.bytes(); break;
        case 4: result.body.inputs.push_back({field.bytes()}); break;
        case 5: result.body.outputs.push_back({field.bytes()}); break;
        case 6: result.attributes.push_back(field.bytes()); break;
        case 7: result.body.nodes.push_back(node(field.bytes(), 0)); break;
        case 9: result.opsets.push_back(read_opset(field.bytes())); break;
        case 10: result.domain = plain_domain(field.bytes()); break;
        case 11: result.defaults.push_back(attribute(field.bytes(), 0)); break;
        case 13: result.overload = field.bytes(); break;
      }
    }
    sort_by_use(result.body.nodes);
    return result;
  }

  int64_t node_count_ = 0;
};
// clang-format on

template <class Read>
auto parse(std::string_view bytes, std::string_view what, Read read) {
  if (bytes.size() > std::numeric_limits<protozero::pbf_length_type>::max()) {
    fail("an ONNX file cannot exceed 4 GiB\n  save the weights as external data");
  }
  try {
    return read(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the file ends too soon, after {} bytes: it is truncated, or is not {}", bytes.size(),
         what);
  } catch (const protozero::exception&) {
    fail("the file is damaged, or is not {}", what);
  }
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  return parse(bytes, "an ONNX model",
               [](std::string_view all) { return ModelReader().read(all); });
}

TensorProto parse_tensor(std::string_view bytes) {
  return parse(bytes, "an ONNX tensor", [](std::string_view all) { return read_tensor({all}); });
}

}  // namespace tenon::formats::onnx
