// A graph that the host offers, as C++ values that a backend may keep.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/ffi/dtype.h"
#include "tenon/ffi/error.h"
#include "tenon/plugins/abi.h"

namespace tenon::plugins {

namespace detail {
struct Access;
}

using ffi::DType;
using ffi::Error;

// A size: a constant, or a symbol that each call gives a value (see Call::evaluate).
struct Dim : TenonDim {
  constexpr Dim(int64_t constant = 0) : TenonDim{constant, -1} {}
  constexpr Dim(TenonDim dim) : TenonDim(dim) {}

  constexpr bool is_constant() const { return symbol < 0; }

  // Whether the two are equal at every call. Sizes that differ here may still be equal at some.
  friend constexpr bool operator==(Dim a, Dim b) {
    return a.is_constant() ? b.is_constant() && a.value == b.value : a.symbol == b.symbol;
  }
};

using Shape = std::vector<Dim>;

struct Value {
  DType dtype;
  Shape shape;
  // A constant's dense elements, possibly unaligned; or null. They are the host's, and may be read
  // only until `claim` or `compile` returns.
  const void* constant = nullptr;

  int producer = -1;           // The node that makes it, if any.
  std::vector<int> consumers;  // The nodes that use it, in order and once each.
  int input = -1;              // Its position in Graph::inputs, if any.
  int output = -1;             // Its position in Graph::outputs, if any.

  int rank() const { return static_cast<int>(shape.size()); }
};

struct Attribute {
  std::string name;
  int kind = TENON_ATTRIBUTE_INTEGER;
  std::vector<Dim> integers;
  std::vector<double> reals;
  std::string text;
};

struct Node {
  std::string op;
  std::string label;          // The user's name for the node: arbitrary text.
  bool available = true;      // False if another backend has the node, which is then only context.
  std::vector<int> operands;  // Indices into Graph::values, as are `results`.
  std::vector<int> effects;   // TENON_READ, TENON_WRITE or TENON_ACCUMULATE, for each operand.
  std::vector<int> results;
  std::vector<Attribute> attributes;

  // Null if there is none. A node from the vocabulary has all of its attributes.
  const Attribute* find(std::string_view name) const {
    for (const Attribute& attribute : attributes) {
      if (attribute.name == name) return &attribute;
    }
    return nullptr;
  }

  // These throw if the attribute is missing or of another kind.
  Dim dim(std::string_view name) const {
    return get(name, TENON_ATTRIBUTE_INTEGER, "an integer").integers[0];
  }
  const std::vector<Dim>& dims(std::string_view name) const {
    return get(name, TENON_ATTRIBUTE_INTEGERS, "a list of integers").integers;
  }
  double real(std::string_view name) const {
    return get(name, TENON_ATTRIBUTE_REAL, "a real").reals[0];
  }
  const std::vector<double>& reals(std::string_view name) const {
    return get(name, TENON_ATTRIBUTE_REALS, "a list of reals").reals;
  }
  const std::string& text(std::string_view name) const {
    return get(name, TENON_ATTRIBUTE_TEXT, "text").text;
  }

  // These also throw for a symbol, which the vocabulary allows only in a `size` or `sizes`.
  int64_t integer(std::string_view name) const { return constant(name, dim(name)); }
  std::vector<int64_t> integers(std::string_view name) const {
    std::vector<int64_t> values;
    for (const Dim item : dims(name)) values.push_back(constant(name, item));
    return values;
  }

 private:
  [[noreturn]] void refuse(std::string_view name, const char* expected) const {
    throw Error("ValueError",
                op + " needs the attribute \"" + std::string(name) + "\" to be " + expected);
  }

  const Attribute& get(std::string_view name, int kind, const char* expected) const {
    const Attribute* attribute = find(name);
    if (!attribute || attribute->kind != kind) refuse(name, expected);
    return *attribute;
  }

  int64_t constant(std::string_view name, Dim item) const {
    if (!item.is_constant()) refuse(name, "constant");
    return item.value;
  }
};

// Nodes in an order in which they can run. `inputs` are the values, constants included, that no
// node here makes, and `outputs` those made here that something outside uses.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<int> inputs;
  std::vector<int> outputs;
  // For Cache: the host's own form, until `claim` or `compile` returns.
  const TenonGraph* offered = nullptr;
  // For each symbol, the value that the user expects, or -1. It may be shorter. See `likely`.
  std::vector<int64_t> likely_symbols = {};

  Graph() = default;
  explicit Graph(const TenonGraph& graph);

  const Value& operand(const Node& node, size_t index) const {
    return values[node.operands.at(index)];
  }
  const Value& result(const Node& node, size_t index = 0) const {
    return values[node.results.at(index)];
  }

  // The one node that uses a value; null if several do, or none, or something outside the graph.
  const Node* only_consumer(int value) const {
    const Value& used = values[value];
    return used.consumers.size() == 1 && used.output < 0 ? &nodes[used.consumers[0]] : nullptr;
  }

  // A constant, or the value that the user expects a symbol to have. It is a hint for choosing
  // kernels and layouts: a region must still run at any size.
  std::optional<int64_t> likely(Dim size) const {
    if (size.is_constant()) return size.value;
    if (size.symbol >= std::ssize(likely_symbols) || likely_symbols[size.symbol] < 0) return {};
    return likely_symbols[size.symbol];
  }

  int index_of(const Node& node) const { return static_cast<int>(&node - nodes.data()); }
};

namespace detail {

inline Attribute copy_attribute(const TenonAttribute& from) {
  Attribute to{from.name, from.kind, {}, {}, {}};
  const int count =
      from.kind == TENON_ATTRIBUTE_INTEGER || from.kind == TENON_ATTRIBUTE_REAL ? 1 : from.count;
  if (from.kind == TENON_ATTRIBUTE_INTEGER || from.kind == TENON_ATTRIBUTE_INTEGERS) {
    to.integers.assign(from.integers, from.integers + count);
  } else if (from.kind == TENON_ATTRIBUTE_REAL || from.kind == TENON_ATTRIBUTE_REALS) {
    to.reals.assign(from.reals, from.reals + count);
  } else if (from.kind == TENON_ATTRIBUTE_TEXT) {
    to.text = from.text;
  }
  return to;
}

inline Node copy_node(const TenonNode& from) {
  Node to;
  to.op = from.op;
  to.label = from.label ? from.label : "";
  to.available = from.available != 0;
  to.operands.assign(from.operands, from.operands + from.operand_count);
  to.effects.assign(from.effects, from.effects + from.operand_count);
  to.results.assign(from.results, from.results + from.result_count);
  for (int i = 0; i < from.attribute_count; ++i) {
    to.attributes.push_back(copy_attribute(*from.attributes[i]));
  }
  return to;
}

}  // namespace detail

inline Graph::Graph(const TenonGraph& graph)
    : values(graph.value_count),
      inputs(graph.inputs, graph.inputs + graph.input_count),
      outputs(graph.outputs, graph.outputs + graph.output_count),
      offered(&graph) {
  if (TENON_HAS(TenonGraph, &graph, symbol_count) && graph.likely_symbols)
    likely_symbols.assign(graph.likely_symbols, graph.likely_symbols + graph.symbol_count);
  for (int i = 0; i < graph.value_count; ++i) {
    const TenonTensorInfo& info = *graph.values[i];
    values[i].dtype = info.dtype;
    values[i].shape.assign(info.shape, info.shape + info.rank);
    values[i].constant = info.constant;
  }
  for (int i = 0; i < graph.input_count; ++i) values[inputs[i]].input = i;
  for (int i = 0; i < graph.output_count; ++i) values[outputs[i]].output = i;
  nodes.reserve(graph.node_count);
  for (int i = 0; i < graph.node_count; ++i) {
    const Node& node = nodes.emplace_back(detail::copy_node(*graph.nodes[i]));
    for (const int result : node.results) values[result].producer = i;
    for (const int operand : node.operands) {
      std::vector<int>& consumers = values[operand].consumers;
      if (consumers.empty() || consumers.back() != i) consumers.push_back(i);
    }
  }
}

}  // namespace tenon::plugins
