// The walk over a graph, which applies each node's importer.
#pragma once

#include <unordered_map>

#include "formats/onnx/catalogue.h"
#include "formats/onnx/signature.h"

namespace tenon::formats::onnx {

// What all graphs of one import share.
struct Context {
  Builder& builder;
  const Catalogue& catalogue;
  Weights& weights;
  const Signature& signature;
  uint64_t seed;
  int64_t builds_left;  // A subgraph may be built again, and nesting multiplies that.
  Value draws;          // The ref that counts random draws, once a node has needed it.
};

// Ends the import at once. It is no Error, which would only be noted as one node's fault.
struct TooManyBuilds {};

// An optional is a list of at most one item, so its type alone does not tell it from a sequence.
struct Binding {
  Value value;  // `Value{}` for an argument that a function's caller left out.
  bool is_optional = false;
};
using Bindings = std::vector<Binding>;

// The names of one graph, or of one call of a function, while it is built.
class Scope {
 public:
  Scope(Context& context, const Opsets& opsets) : context(context), opsets_(opsets) {}

  Context& context;

  void define(std::string_view name, Binding binding);

  // Builds the initializers and nodes, and returns the outputs. After a fault it goes on with the
  // nodes that do not depend on it, and then throws one Error that has them all.
  Bindings build(const GraphProto& graph);

  // Builds a subgraph of one of this scope's nodes.
  Bindings call(const Node& node, std::string_view attribute, const Bindings& arguments);

  // A node's input, and the mark on an output that its importer is about to return.
  Binding argument(const Node& node, size_t input) const;
  Values returning(const Bindings& results);

  // The attribute itself or, if it refers to one of a function's, that one, which may be missing.
  const AttributeProto* resolve(const AttributeProto& attribute) const;

  // Differs between the calls of a function.
  uint64_t call_site() const;

 private:
  Binding find(std::string_view name) const;
  void bind_arguments(const GraphProto& graph, const Bindings& arguments);
  int64_t opset_of(const NodeProto& node) const;
  void build(const NodeProto& proto);
  Values apply(const Node& node);
  Values apply(const Node& node, const FunctionProto& function);

  const Opsets& opsets_;
  const Scope* outer_ = nullptr;
  // Within a function, its call and its definition.
  const Node* caller_ = nullptr;
  const FunctionProto* function_ = nullptr;
  int depth_ = 0;
  std::unordered_map<std::string_view, std::optional<Binding>> names_;  // None after a fault.
  Bindings returned_;
};

}  // namespace tenon::formats::onnx
