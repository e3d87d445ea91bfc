// Applying an operation: check, infer, fold, simplify, share, emit.
#include <algorithm>
#include <utility>

#include "compiler/ir/builder_state.h"
#include "compiler/ir/folding.h"
#include "compiler/ir/signature.h"

namespace tenon::compiler {
namespace {

// A line for each operand that says what it is and where it came from.
std::string describe_operands(const Application& call) {
  std::string lines;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Value operand = call[i];
    if (operand.builder != &call.builder) continue;
    lines += fmt::format("\n  operand {} is {}", i, operand.type().str());
    const std::string& name = call.builder.info(operand.id).name;
    if (const Node* producer = operand.producer()) {
      lines += " from " + place_of(producer->op->name(), producer->label);
    } else if (!name.empty()) {
      lines += fmt::format(" from {} \"{}\"", operand.constant() ? "constant" : "input", name);
    }
  }
  return lines;
}

Value tensor_of_elements(Builder& builder, const abstract::Tensor& type,
                         const KnownElements& elements) {
  Shape values;
  for (const KnownElement& element : elements) values.push_back(element.value);
  return builder.apply(
      kSizes, {},
      {{"values", values}, {"shape", type.shape()}, {"dtype", std::string(name(type.dtype()))}});
}

// Nothing if no size in them is large.
std::optional<Attributes> bounded_attributes(Builder& builder, const Attributes& attributes) {
  bool is_large = false;
  Attributes::for_each_dim(attributes, [&](const Dim& dim) {
    is_large |= dim.part_count() > builder.environment().most_size_parts;
  });
  if (!is_large) return std::nullopt;
  Attributes named = attributes;
  Attributes::for_each_dim(named, [&](Dim& dim) { dim = builder.bounded(dim); });
  return named;
}

Type bounded_type(Builder& builder, const Type& type) {
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (!tensor) return type;
  Shape shape = tensor->shape();
  for (Dim& dim : shape) dim = builder.bounded(dim);
  return shape == tensor->shape() ? type : tensor->with_shape(std::move(shape));
}

// A value that stands for the result without a new node. Failing that, it may leave in `presumed`
// what the result's elements are unless int32 wraps.
std::optional<Value> shortcut(const Application& call, const Type& type, bool in_main,
                              bool may_be_large, KnownElements& presumed) {
  const Operation& op = call.op;
  const auto* tensor = type.get_if<abstract::Tensor>();
  if (op.simplify && call.builder.environment().optimise) {
    if (const std::optional<Value> simpler = op.simplify(call, type)) return simpler;
  }
  if (!tensor || op.form == Form::kHost || op.custom) return std::nullopt;
  if (tensor->elements()) {
    const std::optional<Integers> values = constants_of(*tensor->elements());
    if (!values) return std::nullopt;
    return call.builder.constant(
        Constant::of_integers(tensor->dtype(), *constants_of(tensor->shape()), *values));
  }
  try {
    if (const std::optional<Value> folded = fold_constant(call, *tensor, may_be_large))
      return folded;
    if (std::optional<KnownElements> elements = fold_elements(call, *tensor)) {
      if (std::ranges::all_of(*elements, &KnownElement::is_exact)) {
        return tensor_of_elements(call.builder, *tensor, *elements);
      }
      for (KnownElement& element : *elements) element.value = call.builder.bounded(element.value);
      presumed = std::move(*elements);
    }
  } catch (const Error&) {
    // A bad index or divisor in a branch is a fault only if the branch is taken.
    if (in_main) throw;
  }
  return std::nullopt;
}

}  // namespace

NodeKey key_of(const Node& node) {
  size_t hash = std::hash<const void*>()(node.op);
  const auto mix = [&](size_t part) { hash = (hash ^ part) * 0x9e3779b97f4a7c15 + (hash >> 29); };
  std::ranges::for_each(node.operands, mix);
  Attributes::for_each_dim(node.attributes, [&](const Dim& dim) { mix(dim.hash()); });
  return {node.operands.empty() ? -1 : std::ranges::max(node.operands), hash};
}

std::string place_of(std::string_view op, const std::string& label) {
  return label.empty() ? std::string(op) : fmt::format("{} \"{}\"", op, label);
}

Values Builder::apply_all(const Operation& op, const Values& operands, const Attributes& given) {
  const bool takes_large_sizes = &op == &kNameSize || &op == &kRequire;
  const std::optional<Attributes> named =
      takes_large_sizes ? std::nullopt : bounded_attributes(*this, given);
  const Attributes& attributes = named ? *named : given;
  const Application call{*this, op, operands, attributes};
  struct Restore {
    const Application*& current;
    const Application* previous;
    ~Restore() { current = previous; }
  } restore{state_->current, std::exchange(state_->current, &call)};

  try {
    if (!op.infer) fail("has regions, so it cannot be applied like a function");
    Node node{&op, {}, attributes};
    for (const Value& operand : operands) {
      state_->check_usable(*this, operand);
      node.operands.push_back(operand.id);
    }
    if (!op.custom) check_signature(call);
    Attributes::for_each_dim(attributes, [&](const Dim& dim) {
      if (!in_scope(dim)) fail("the size {} is not known here", dim.str());
    });

    if (&op == &kNameSize) return {state_->name_size(*this, attributes.dim("value"))};

    const bool shared = !op.effects && !op.custom && !op.is_distinct && environment().optimise;
    const NodeKey key = key_of(node);
    Values results;
    const auto repeats = [&](const State::Scope& scope) {
      for (auto [at, end] = scope.pure_nodes.equal_range(key); at != end; ++at) {
        const Node& earlier = *at->second;
        if (earlier.op != &op || earlier.operands != node.operands) continue;
        if (earlier.attributes != attributes) continue;
        for (const ValueId id : earlier.results) results.push_back({this, id});
        return true;
      }
      return false;
    };
    if (shared && state_->any_scope(repeats)) return results;

    Types types = op.infer(call);
    if (&op == &kRequire) return {};  // Its rule has emitted it, unless it is proved.
    for (Type& type : types) type = bounded_type(*this, type);
    KnownElements presumed;
    if (types.size() == 1) {
      // Room to dequantise all the weights, but not for a long chain of copies of one.
      const bool may_be_large =
          state_->folded_bytes < 32 * state_->given_bytes + (size_t{256} << 20);
      const std::optional<Value> value =
          shortcut(call, types[0], state_->scopes.size() == 1, may_be_large, presumed);
      if (value) return {*value};
    } else if (op.decompose) {
      if (std::optional<Values> folded = fold_composite(call, types)) return *std::move(folded);
    }
    results = emit(std::move(node), types);
    if (!presumed.empty()) state_->values[results[0].id].presumed = std::move(presumed);
    State::Scope& scope = state_->scopes.back();
    if (shared) scope.pure_nodes.emplace(key, &scope.nodes.back());
    return results;
  } catch (const std::runtime_error& error) {
    if (restore.previous) throw;  // The outermost operation is the one that the user wrote.
    fail("{}: {}{}", place_of(op.name(), state_->label), error.what(), describe_operands(call));
  }
}

Value Builder::apply(const Operation& op, const Values& operands, const Attributes& attributes) {
  return apply_all(op, operands, attributes).at(0);
}

}  // namespace tenon::compiler
