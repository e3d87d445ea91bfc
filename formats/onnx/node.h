// What an operator's importer is written against.
//
//   Value elu(const Node& node) {
//     const Value x = node[0];
//     return select(less(x, scalar_like(x, 0)), node.real("alpha", 1) * expm1(x), x);
//   }
//   constexpr Operator kActivations[] = {{"Elu", elu}};
//
// An importer reports a fault with `fail`; the node's name and operator are added to the message.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/ops.h"

namespace tenon::formats::onnx {

// Importers are formulas in the compiler's vocabulary. The Node below hides the IR's.
using namespace compiler;  // NOLINT(google-build-using-namespace)

struct AttributeProto;
struct GraphProto;
struct NodeProto;
class Scope;

inline constexpr int64_t kNewestOpset = 29;

using Reals = std::vector<double>;

// One application of an operator.
class Node {
 public:
  Node(const NodeProto& proto, Scope& scope, Values inputs, int64_t opset);

  Builder& builder;
  const int64_t opset;  // The version of the operator's domain that the model imports.

  std::string_view op_type() const;

  // ---- Inputs and outputs ----

  const Values& inputs() const { return inputs_; }  // One that is left out is `Value{}`.
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  Value operator[](size_t input) const;  // Throws if it is left out.
  Value get(size_t input) const { return has(input) ? inputs_[input] : Value{}; }

  size_t output_count() const;
  // Whether the node names this output. For one that it does not, return `Value{}` or nothing.
  bool wants(size_t output) const;

  // The value of an input that decides a rank or an attribute. If it depends on the model's inputs,
  // the import is deferred to the first run and repeated for each new value, so for mere sizes use
  // `as_sizes`, which needs neither.
  Integers known_integers(size_t input) const;
  Reals known_reals(size_t input) const;
  int64_t known_size(const Dim& size) const;

  // `as_sizes` of an input, whose length is made known first.
  Shape sizes(size_t input) const;

  // A list, such as axes, that is an attribute in old opsets and an input in new ones.
  std::optional<Integers> known_list(std::string_view attribute, size_t input) const;

  // Fails, by the name that the schema gives it, if the node has this input.
  void refuse_input(size_t input, std::string_view name) const;

  // ---- Attributes. Without a fallback, a missing one is a fault. ----

  bool has_attribute(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;  // 0 is missing.
  Integers integers(std::string_view name) const;
  Integers integers(std::string_view name, Integers fallback) const;
  Reals reals(std::string_view name) const;
  Reals reals(std::string_view name, Reals fallback) const;
  std::vector<std::string> texts(std::string_view name) const;  // Empty if it is missing.
  Constant tensor(std::string_view name) const;

  // A text that must be one of `choices`, the first of which is the fallback.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;

  // Fails, by the attribute's name, unless it is missing or 0.
  void refuse_option(std::string_view name) const;

  // Builds the subgraph in an attribute, where the builder now is, and returns its outputs.
  Values call(std::string_view name, const Values& arguments) const;

  // ---- Random operators ----

  // The node's own `seed`, or else the user's, or else a fresh one, mixed with the node's place.
  uint64_t seed() const;
  // An i64 scalar that differs each time the node runs in a session, and so counts as its state.
  Value next_draw() const;

  // ---- For operators with subgraphs or optionals; see scope.h ----

  const NodeProto& proto() const { return proto_; }
  Scope& scope() const { return scope_; }
  const AttributeProto* find_attribute(std::string_view name) const;

 private:
  const NodeProto& proto_;
  Scope& scope_;
  Values inputs_;
};

// A row of a family's table. One importer serves every opset.
struct Operator {
  using One = Value (*)(const Node&);
  using Many = Values (*)(const Node&);

  constexpr Operator(std::string_view name, One import) : name(name), one(import) {}
  constexpr Operator(std::string_view name, Many import) : name(name), many(import) {}

  std::string_view name;  // Outside the default domain, "com.microsoft.Gelu".
  One one = nullptr;
  Many many = nullptr;
};

using Family = std::span<const Operator>;

}  // namespace tenon::formats::onnx
