#include "formats/onnx/node.h"

#include <algorithm>
#include <bit>

#include "compiler/ops/refs.h"
#include "formats/onnx/scope.h"

namespace tenon::formats::onnx {
namespace {

// The values of an attribute, which must be in `field`. Null if the node has no such attribute.
template <class T>
const std::vector<T>* values_of(const Node& node, std::string_view name,
                                std::vector<T> AttributeProto::*field, std::string_view kind) {
  const AttributeProto* attribute = node.find_attribute(name);
  if (!attribute) return nullptr;
  const bool has_any =
      !attribute->integers.empty() || !attribute->reals.empty() || !attribute->texts.empty();
  if ((attribute->*field).empty() && has_any) fail("the attribute \"{}\" must hold {}", name, kind);
  return &(attribute->*field);
}

[[noreturn]] void fail_missing(std::string_view name) {
  fail("the attribute \"{}\" is missing", name);
}

template <class T>
T single(const std::vector<T>* values, std::string_view name, const std::optional<T>& fallback) {
  if (!values && !fallback) fail_missing(name);
  if (!values) return *fallback;
  if (values->size() != 1)
    fail("the attribute \"{}\" must have one value, not {}", name, values->size());
  return values->front();
}

[[noreturn]] void demand(const Node& node, size_t input) {
  node.scope().context.signature.defer_for(node[input]);
  fail(
      "its input \"{}\" decides a rank or an attribute, so it cannot be computed from data\n"
      "  make it a constant, or an input of the model",
      node.proto().inputs[input]);
}

// SplitMix64's finaliser.
uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

}  // namespace

Node::Node(const NodeProto& proto, Scope& scope, Values inputs, int64_t opset)
    : builder(scope.context.builder),
      opset(opset),
      proto_(proto),
      scope_(scope),
      inputs_(std::move(inputs)) {}

std::string_view Node::op_type() const { return proto_.op_type; }

Value Node::operator[](size_t input) const {
  if (!has(input)) fail("its input {} is missing", input);
  return inputs_[input];
}

size_t Node::output_count() const { return proto_.outputs.size(); }
bool Node::wants(size_t output) const {
  return output < output_count() && !proto_.outputs[output].empty();
}

Integers Node::known_integers(size_t input) const {
  const Value x = (*this)[input];
  if (is_floating(x.dtype()))
    fail("its input {} must hold integers, but is {}", input, x.tensor().str());
  if (element_count(x.shape()) == 0) return {};
  if (const std::optional<Integers> known = compiler::known_integers(x)) return *known;
  demand(*this, input);
}

Reals Node::known_reals(size_t input) const {
  const Value x = (*this)[input];
  if (element_count(x.shape()) == 0) return {};
  if (const std::optional<Reals> known = compiler::known_reals(x)) return *known;
  demand(*this, input);
}

int64_t Node::known_size(const Dim& size) const {
  if (size.constant()) return *size.constant();
  scope_.context.signature.defer_for(size);
  fail("the size {} decides a rank or an attribute, so it cannot be computed from data",
       size.str());
}

Shape Node::sizes(size_t input) const {
  known_size(element_count((*this)[input].shape()));
  return as_sizes((*this)[input]);
}

std::optional<Integers> Node::known_list(std::string_view attribute, size_t input) const {
  if (has(input)) return known_integers(input);
  return has_attribute(attribute) ? std::optional(integers(attribute)) : std::nullopt;
}

void Node::refuse_input(size_t input, std::string_view name) const {
  if (has(input)) fail("the input {} is not supported", name);
}

void Node::refuse_option(std::string_view name) const {
  if (integer(name, 0)) fail("the attribute {} is not supported", name);
}

const AttributeProto* Node::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  return found == proto_.attributes.end() ? nullptr : scope_.resolve(*found);
}

bool Node::has_attribute(std::string_view name) const { return find_attribute(name) != nullptr; }

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return single(values_of(*this, name, &AttributeProto::integers, "an integer"), name, fallback);
}

double Node::real(std::string_view name, std::optional<double> fallback) const {
  return single(values_of(*this, name, &AttributeProto::reals, "a float"), name, fallback);
}

std::string Node::text(std::string_view name, std::optional<std::string_view> fallback) const {
  return std::string(
      single(values_of(*this, name, &AttributeProto::texts, "a string"), name, fallback));
}

DType Node::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && integer(name, 0) == 0) return *fallback;
  return dtype_of(integer(name));
}

Integers Node::integers(std::string_view name) const {
  if (!has_attribute(name)) fail_missing(name);
  return *values_of(*this, name, &AttributeProto::integers, "integers");
}

Integers Node::integers(std::string_view name, Integers fallback) const {
  return has_attribute(name) ? integers(name) : std::move(fallback);
}

Reals Node::reals(std::string_view name) const {
  if (!has_attribute(name)) fail_missing(name);
  return *values_of(*this, name, &AttributeProto::reals, "floats");
}

Reals Node::reals(std::string_view name, Reals fallback) const {
  return has_attribute(name) ? reals(name) : std::move(fallback);
}

std::vector<std::string> Node::texts(std::string_view name) const {
  const Names* values = values_of(*this, name, &AttributeProto::texts, "strings");
  return values ? std::vector<std::string>(values->begin(), values->end())
                : std::vector<std::string>();
}

Constant Node::tensor(std::string_view name) const {
  const AttributeProto* attribute = find_attribute(name);
  if (!attribute) fail_missing(name);
  if (attribute->tensors.size() == 1) return scope_.context.weights.read(attribute->tensors[0]);
  if (attribute->sparse_tensors.size() == 1)
    return scope_.context.weights.read(attribute->sparse_tensors[0]);
  fail("the attribute \"{}\" must hold a tensor", name);
}

std::string_view Node::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const std::string given = text(name, *choices.begin());
  std::string listed;
  for (const std::string_view option : choices) {
    if (option == given) return option;
    listed += fmt::format("{}\"{}\"", listed.empty() ? "" : ", ", option);
  }
  fail("{} must be one of {}, not \"{}\"", name, listed, given);
}

Values Node::call(std::string_view name, const Values& arguments) const {
  Bindings bindings;
  for (const Value& argument : arguments) bindings.push_back({argument});
  Values results;
  for (const Binding& result : scope_.call(*this, name, bindings)) results.push_back(result.value);
  return results;
}

uint64_t Node::seed() const {
  uint64_t seed = scope_.context.seed;
  if (const AttributeProto* own = find_attribute("seed")) {
    seed = own->reals.empty() ? integer("seed") : std::bit_cast<uint64_t>(real("seed"));
  }
  return scramble(scramble(scramble(seed) + scope_.call_site()) + proto_.serial + 1);
}

Value Node::next_draw() const {
  Value& draws = scope_.context.draws;
  if (!draws) {
    draws = builder.input({"random_draws", Constant::of_integers(abstract::int64, {}, {0})},
                          abstract::Ref{abstract::Tensor(abstract::int64, {})});
  }
  const Value count = ref_get(draws);
  ref_set(draws, count + 1);
  return count;
}

}  // namespace tenon::formats::onnx
