// Values, scopes and symbols. Applying an operation is in apply.cc.
#include "compiler/ir/builder.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/builder_state.h"
#include "compiler/ir/dead_code.h"
#include "compiler/ir/folding.h"
#include "compiler/ir/interrupt.h"
#include "compiler/ir/stack.h"

namespace tenon::compiler {
namespace {

constexpr size_t kInternedBytes = 64;

void check_rank(size_t rank) {
  if (rank > kMaxRank) fail("rank {} is above the limit of {}", rank, kMaxRank);
}

abstract::Tensor type_of(const Constant& constant) {
  check_rank(constant.shape.size());
  const abstract::Tensor type(constant.dtype, as_dims(constant.shape));
  if (!type.can_track_elements()) return type;
  const Integers values = constant.integers();
  const auto is_negative = [](int64_t value) { return value < 0; };
  if (constant.dtype == abstract::uint64 && std::ranges::any_of(values, is_negative)) return type;
  return type.with_elements(as_dims(values));
}

Block close(Block block, std::deque<Node>& nodes, const Values& results) {
  for (const Value& result : results) {
    if (result.type().is<abstract::Ref>()) {
      fail(
          "a ref cannot be returned, since it would escape\n  read it, or freeze it, and return "
          "that");
    }
    block.results.push_back(result.id);
  }
  block.nodes.assign(std::move_iterator(nodes.begin()), std::move_iterator(nodes.end()));
  return block;
}

}  // namespace

const Type& Value::type() const { return builder->info(id).type; }

const abstract::Tensor& Value::tensor() const {
  if (const auto* found = type().get_if<abstract::Tensor>()) return *found;
  fail("expected a tensor, but found {}{}", type().str(),
       type().is<abstract::Ref>() ? "; read the ref first" : "");
}

DType Value::dtype() const { return tensor().dtype(); }
const Shape& Value::shape() const { return tensor().shape(); }
int Value::rank() const { return static_cast<int>(shape().size()); }

const Dim& Value::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) fail("{} has no axis {}", tensor().str(), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

const Constant* Value::constant() const {
  const std::optional<Constant>& found = builder->info(id).constant;
  return found ? &*found : nullptr;
}

const KnownElements* Value::presumed() const {
  const KnownElements& elements = builder->state_->values[id].presumed;
  return elements.empty() ? nullptr : &elements;
}

const Node* Value::producer() const {
  const Builder::State::Entry& entry = builder->state_->values[id];
  return builder->state_->is_visible(entry.scope) ? entry.producer : nullptr;
}

Value Value::operand(size_t i) const { return {builder, producer()->operands[i]}; }

const Operation* Environment::find_custom(std::string_view name) const {
  const auto found = std::ranges::find(custom_operations, name, &Operation::name);
  return found == custom_operations.end() ? nullptr : *found;
}

void Builder::State::check_usable(const Builder& builder, const Value& value) const {
  if (value.builder != &builder) fail("a value belongs to another program");
  const Entry& entry = values[value.id];
  if (entry.frozen) fail("a ref is used after it was frozen\n  use the tensor that freezing gave");
  if (!entry.info.constant && !is_visible(entry.scope)) {
    fail(
        "{} is used outside the branch, loop or transformed function that made it\n  return it "
        "from there",
        value.type().str());
  }
}

Value Builder::State::define(Builder& builder, const Type& type, std::vector<std::string>& binds) {
  const auto bind = [&](const Dim& dim) {
    if (builder.in_scope(dim)) return;
    const std::optional<std::string> name = dim.as_symbol();
    if (!name) fail("the size {} uses a symbol that nothing has bound yet", dim.str());
    symbol_scopes[*name] = scopes.back().serial;
    binds.push_back(*name);
  };
  Type defined = type;
  if (const auto* tensor = type.get_if<abstract::Tensor>()) {
    check_rank(tensor->rank());
    Shape shape = tensor->shape();
    for (Dim& dim : shape) {
      if (dim.is_unknown()) dim = builder.fresh_symbol();
      bind(dim);
    }
    abstract::Tensor plain(tensor->dtype(), std::move(shape));
    if (tensor->elements()) {
      std::ranges::for_each(*tensor->elements(), bind);
      plain = plain.with_elements(*tensor->elements());
    }
    defined = plain;
  } else if (const auto* ref = type.get_if<abstract::Ref>()) {
    const auto* contents = ref->contents.get_if<abstract::Tensor>();
    if (!contents) fail("{} holds no tensor, so it has no shape", type.str());
    for (const Dim& dim : contents->shape()) {
      if (!dim.is_unknown()) bind(dim);
    }
  }
  values.push_back({{std::move(defined)}, scopes.back().serial});
  return {&builder, static_cast<ValueId>(values.size() - 1)};
}

Builder::Builder(Environment environment) : state_(std::make_unique<State>()) {
  state_->environment = std::move(environment);
  state_->scopes.push_back({state_->scope_count++});
}

Builder::~Builder() = default;

const Environment& Builder::environment() const { return state_->environment; }
std::vector<Function>& Builder::functions() { return state_->functions; }
const ValueInfo& Builder::info(ValueId id) const { return state_->values[id].info; }

std::string Builder::set_label(std::string label) {
  return std::exchange(state_->label, std::move(label));
}

void Builder::set_name(Value value, std::string name) {
  std::string& held = state_->values[value.id].info.name;
  if (held.empty()) held = std::move(name);
}

Value Builder::input(Input input, const Type& type) {
  Block& main = state_->scopes.front().block;
  const size_t bound = main.binds.size();
  const auto* tensor = type.get_if<abstract::Tensor>();
  const Value value = state_->define(*this, tensor ? tensor->without_elements() : type, main.binds);
  // Also when a region is being built, an input and its symbols belong to main.
  state_->values.back().scope = 0;
  for (size_t i = bound; i < main.binds.size(); ++i) state_->symbol_scopes[main.binds[i]] = 0;
  set_name(value, input.name);
  main.parameters.push_back(value.id);
  state_->inputs.push_back(std::move(input));
  return value;
}

Value Builder::constant(Constant constant, std::string name) {
  const abstract::Tensor type = type_of(constant);
  const auto id = static_cast<ValueId>(state_->values.size());
  if (name.empty() && constant.bytes().size() <= kInternedBytes) {
    const auto found = state_->small_constants.emplace(type.str().append(constant.bytes()), id);
    if (!found.second) return {this, found.first->second};
  }
  (state_->current ? state_->folded_bytes : state_->given_bytes) += constant.bytes().size();
  state_->values.push_back({{type, std::move(name), std::move(constant)}});
  return {this, id};
}

void Builder::freeze(Value ref) {
  State::Entry& entry = state_->values[ref.id];
  const bool local = entry.producer && entry.scope == state_->scopes.back().serial;
  if (!local) fail("a ref can be frozen only where it was made\n  read it instead");
  entry.frozen = true;
}

Dim Builder::reserve_symbol(const std::string& name) {
  state_->reserved_symbols.insert(name);
  return Dim::symbol(name);
}

Dim Builder::fresh_symbol(bool is_size) {
  std::string name;
  do {
    name = fmt::format("_{}", ++state_->symbol_count);
  } while (state_->symbol_scopes.contains(name) || state_->reserved_symbols.contains(name));
  return is_size ? Dim::symbol(name) : Dim::integer(name);
}

bool Builder::in_scope(const Dim& dim) const {
  if (dim.constant()) return true;
  return !dim.is_unknown() && std::ranges::all_of(dim.symbols(), [&](const std::string& name) {
    const auto found = state_->symbol_scopes.find(name);
    return found != state_->symbol_scopes.end() && state_->is_visible(found->second);
  });
}

Values Builder::emit(Node node, const Types& results) {
  check_for_interrupt();
  for (const ValueId operand : node.operands) state_->check_usable(*this, {this, operand});
  Node& added = state_->scopes.back().nodes.emplace_back(std::move(node));
  added.label = state_->label;
  Values values;
  for (const Type& type : results) {
    values.push_back(state_->define(*this, type, added.binds));
    state_->values.back().producer = &added;
    added.results.push_back(values.back().id);
  }
  return values;
}

Block Builder::region(const Types& parameters, const Body& body, bool isolated) {
  if (state_->scopes.size() > kMaxNesting) {
    fail("branches and loops nest deeper than the limit of {}", kMaxNesting);
  }
  if (is_stack_low()) fail("branches and loops nest {}", kTooDeepForStack);
  State::Scope& scope = state_->scopes.emplace_back(State::Scope{state_->scope_count++, isolated});
  if (!isolated) scope.constraints = state_->scopes[state_->scopes.size() - 2].constraints;
  struct Leave {
    State& state;
    std::string label = state.label;
    ~Leave() {
      state.scopes.pop_back();
      state.label = std::move(label);
    }
  } leave{*state_};

  Values values;
  for (const Type& type : parameters) {
    values.push_back(state_->define(*this, type, scope.block.binds));
    scope.block.parameters.push_back(values.back().id);
  }
  const Values results = body(values);
  for (const Value& result : results) state_->check_usable(*this, result);
  return close(std::move(scope.block), scope.nodes, results);
}

bool Builder::is_in_region() const { return state_->scopes.size() > 1; }

Program Builder::finish(std::vector<Output> outputs, const Values& results) {
  for (const Value& result : results) state_->check_usable(*this, result);
  State::Scope& main = state_->scopes.front();
  Program program{.functions = std::move(state_->functions),
                  .main = close(std::move(main.block), main.nodes, results),
                  .inputs = std::move(state_->inputs),
                  .outputs = std::move(outputs)};
  program.values.reserve(state_->values.size());
  for (State::Entry& entry : state_->values) program.values.push_back(std::move(entry.info));
  remove_dead_code(program);
  return program;
}

}  // namespace tenon::compiler
