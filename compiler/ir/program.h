// The IR: typed, first-order SSA with nested regions. Only a Builder makes it.
//
// Every size of a tensor is an expression over symbols. A symbol is bound by a block's parameter or
// by a node, and is in scope from there to the end of that block. Only the contents of a list or a
// ref have unknown sizes, which become new symbols when a tensor is taken out.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/attributes.h"
#include "compiler/ir/constant.h"
#include "tenon/abstract/tensor.h"
#include "tenon/abstract/value.h"

namespace tenon::compiler {

struct Operation;
struct Node;

// A Tensor, a Ref to one, or a List of tensors or of lists.
using Type = abstract::Value;
using Types = std::vector<Type>;
using ValueId = int32_t;
using ValueIds = std::vector<ValueId>;

struct Block {
  ValueIds parameters;
  std::vector<std::string> binds;  // Symbols that stand alone as a size of a parameter.
  std::vector<Node> nodes;
  ValueIds results;
};

struct Node {
  const Operation* op = nullptr;
  ValueIds operands;
  Attributes attributes;
  std::vector<Block> regions;  // They may use any value in scope here.
  ValueIds results;
  std::vector<std::string> binds;  // Symbols that stand alone as a size or element of a result.
  std::string label;               // The user's name for the node, for messages.

  bool is(const Operation& other) const { return op == &other; }
};

struct ValueInfo {
  Type type;
  std::string name;                  // A label, often empty and never relied on to be unique.
  std::optional<Constant> constant;  // A constant has no node, and is in scope everywhere.
};

// Only recursion leaves functions behind. One sees nothing but its parameters and constants.
struct Function {
  std::string name;
  Types parameters;  // Each size is a constant or unknown, here and in `results`.
  Types results;
  std::vector<int> written;  // The ref parameters that it may write.
  Block body;
};

// One for each parameter of main. A parameter that is a ref is state, which a session keeps.
struct Input {
  std::string name;
  std::optional<Constant> fallback;  // Used when the caller gives none; for state, its first value.
  bool optional = false;             // The caller sees a list of zero or one as none or the value.
};

struct Output {
  std::string name;
  bool optional = false;
};

struct Program {
  std::vector<ValueInfo> values;
  std::vector<Function> functions;
  Block main;
  std::vector<Input> inputs;
  std::vector<Output> outputs;

  const Type& type(ValueId id) const { return values[id].type; }
  const abstract::Tensor& tensor(ValueId id) const { return type(id).as<abstract::Tensor>(); }
};

// Visits the nodes of a block and of its regions, each node before its regions.
void for_each_node(const Block& block, const std::function<void(const Node&)>& visit);

// Visits the operands of a node, and all that its regions use or return.
void for_each_use(const Node& node, const std::function<void(ValueId)>& visit);

}  // namespace tenon::compiler
