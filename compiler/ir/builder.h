// Makes programs. Each operation is checked and simplified as it is applied: constants are folded,
// arithmetic on sizes becomes expressions, and a repeated pure operation gives its earlier result.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/error.h"
#include "compiler/ir/program.h"
#include "tenon/abstract/constraints.h"

namespace tenon::compiler {

class Builder;

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxNesting = 64;

// An element of a small integer tensor. Expressions do not wrap as int32 does, so one that comes
// from int32 arithmetic on sizes is only presumed: it holds unless that arithmetic has wrapped.
struct KnownElement {
  Dim value;
  bool is_exact = true;
};
using KnownElements = std::vector<KnownElement>;

// A value of the program being built. What it returns by reference lives as long as the builder.
struct Value {
  Builder* builder = nullptr;
  ValueId id = -1;

  const Type& type() const;
  // These throw unless it is a tensor.
  const abstract::Tensor& tensor() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  const Dim& dim(int64_t axis) const;  // Negative counts from the end.

  const Constant* constant() const;
  // Null unless some of its elements are only presumed. Its type then has none.
  const KnownElements* presumed() const;
  const Node* producer() const;   // Null for constants and parameters.
  Value operand(size_t i) const;  // Of its producer.

  explicit operator bool() const { return builder != nullptr; }
  bool operator==(const Value&) const = default;
};
using Values = std::vector<Value>;

// What the runtime lends to the compiler.
struct Environment {
  // Runs one primitive on constants. A size of -1 in `result` depends on data.
  std::function<Constant(std::string_view op, const std::vector<Constant>& operands,
                         const Attributes& attributes, DType dtype, const Integers& result)>
      evaluate;
  std::vector<const Operation*> custom_operations;  // Named "domain.Name".
  // Off, only small constants are folded, and operations are neither shared nor simplified.
  bool optimise = true;
  // A size with more parts than this gets a name. See Builder::bounded.
  int64_t most_size_parts = 64;

  const Operation* find_custom(std::string_view name) const;
};

using abstract::Relation;

class Builder {
 public:
  explicit Builder(Environment environment);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Environment& environment() const;

  // Adds a parameter to main. Each size is a constant, a symbol, or unknown.
  Value input(Input input, const Type& type);
  Value constant(Constant constant, std::string name = {});

  // Throws an Error that names the operation, the current label and where the operands came from.
  Values apply_all(const Operation& op, const Values& operands, const Attributes& given = {});
  Value apply(const Operation& op, const Values& operands, const Attributes& attributes = {});

  // Proves a relation, or throws if it cannot hold, or else has it checked when the program runs.
  // Outside any region, it also throws if the relation clashes with earlier ones.
  // `what` says what goes wrong otherwise: "cannot contract the operands".
  void require(const Dim& left, Relation relation, const Dim& right, std::string_view what);

  // The size itself or, if it is large, a symbol that stands for it from here on. Every size in an
  // operation's attributes and results passes through this, so none grows with the program.
  Dim bounded(const Dim& size);
  // The symbols that a size comes from, looking through those that `bounded` has made.
  std::vector<std::string> root_symbols(const Dim& size) const;
  // The value of a size, if these values of root symbols settle it.
  std::optional<int64_t> evaluate(const Dim& size, std::map<std::string, Dim> roots) const;

  // The label of the nodes made from now on. Returns the one before.
  std::string set_label(std::string label);
  void set_name(Value value, std::string name);

  // Removes the nodes that nothing needs. The builder is spent.
  Program finish(std::vector<Output> outputs, const Values& results);

  // ---- For compiler/ops/control.h and the passes ----

  using Body = std::function<Values(const Values& parameters)>;
  // Builds a region. Unknown sizes of tensor parameters become new symbols. An isolated region,
  // such as a function's body, sees no outer value.
  Block region(const Types& parameters, const Body& body, bool isolated = false);
  bool is_in_region() const;
  // Appends a node as it is, with results of these types.
  Values emit(Node node, const Types& results);
  // Makes any later use of a ref, which this block made, an error.
  void freeze(Value ref);
  // A size for an input still to come, whose name no fresh symbol will take.
  Dim reserve_symbol(const std::string& name);
  Dim fresh_symbol(bool is_size = true);
  // Whether all of its symbols are bound at this point.
  bool in_scope(const Dim& dim) const;
  std::vector<Function>& functions();
  const ValueInfo& info(ValueId id) const;

 private:
  friend struct Value;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::compiler
