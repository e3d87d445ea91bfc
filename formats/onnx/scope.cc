#include "formats/onnx/scope.h"

#include <algorithm>
#include <utility>

#include "formats/onnx/schemas.h"

namespace tenon::formats::onnx {
namespace {

constexpr size_t kMostFaultsShown = 20;

// Thrown on the use of a value whose own fault has been recorded.
struct DependsOnFault {};

class Faults {
 public:
  // Whether `action` succeeded. `kind` and `label` name the place, as in `Gemm "/head/Gemm"`.
  template <class Action>
  bool attempt(std::string_view kind, std::string_view label, Action action) {
    try {
      action();
      return true;
    } catch (const DeferredImport&) {
      if (messages_.empty()) throw;
    } catch (const std::runtime_error& error) {
      add(kind, label, error.what());
    } catch (const DependsOnFault&) {
      is_incomplete_ = true;
    }
    return false;
  }

  void report() const {
    if (messages_.empty() && is_incomplete_) throw DependsOnFault();
    if (messages_.empty()) return;
    std::string all = messages_[0];
    for (size_t i = 1; i < std::min(messages_.size(), kMostFaultsShown); ++i)
      all += "\n" + messages_[i];
    if (messages_.size() > kMostFaultsShown) {
      all += fmt::format("\nand {} more faults", messages_.size() - kMostFaultsShown);
    }
    throw Error(all);
  }

 private:
  void add(std::string_view kind, std::string_view label, std::string_view cause) {
    // The builder names the place by its own operation, where the user knows only ONNX's.
    const std::string place = fmt::format("\"{}\": ", label);
    const size_t at = cause.find(place);
    if (at != cause.npos && at == cause.find('"')) cause.remove_prefix(at + place.size());
    // Many weights fail for one cause when their file is missing.
    if (kind == "initializer" && !messages_.empty() && messages_.back().ends_with(cause)) return;
    messages_.push_back(fmt::format("{} {}{}", kind, place, cause));
  }

  std::vector<std::string> messages_;
  bool is_incomplete_ = false;
};

Attribute custom_attribute(std::string_view name, const AttributeProto& given) {
  Attribute attribute{std::string(name)};
  if (!given.reals.empty()) {
    attribute.value = given.reals;
    if (!given.is_list) attribute.value = given.reals[0];
  } else if (given.is_list && given.texts.empty()) {
    attribute.value = as_dims(given.integers);
  } else if (!given.integers.empty()) {
    attribute.value = Dim(given.integers[0]);
  } else if (!given.is_list && !given.texts.empty()) {
    attribute.value = std::string(given.texts[0]);
  } else {
    fail(
        "a plugin's operation takes numbers, lists of numbers and strings, and \"{}\" is none of "
        "them",
        name);
  }
  return attribute;
}

Values apply_own(const Node& node, const Operator& own) {
  const size_t most = schema_of(own.name).most_inputs;
  for (size_t i = most; i < node.inputs().size(); ++i) {
    if (!node.has(i)) continue;
    fail("takes at most {} inputs, so it has no use for \"{}\"", most, node.proto().inputs[i]);
  }
  return own.one ? Values{own.one(node)} : own.many(node);
}

Values apply_custom(const Node& node, const Operation& operation) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.proto().attributes) {
    if (const AttributeProto* given = node.scope().resolve(attribute)) {
      attributes.push_back(custom_attribute(attribute.name, *given));
    }
  }
  Values operands;
  for (size_t i = 0; i < node.inputs().size(); ++i) operands.push_back(node[i]);
  return node.builder.apply_all(operation, operands, attributes);
}

}  // namespace

void Scope::define(std::string_view name, Binding binding) {
  if (!names_.emplace(name, binding).second) fail("the value \"{}\" is defined twice", name);
}

Binding Scope::find(std::string_view name) const {
  if (name.empty()) return {};
  for (const Scope* scope = this; scope; scope = scope->outer_) {
    const auto found = scope->names_.find(name);
    if (found == scope->names_.end()) continue;
    if (!found->second) throw DependsOnFault();
    return *found->second;
  }
  fail("the value \"{}\" is not defined, or depends on itself", name);
}

Binding Scope::argument(const Node& node, size_t input) const {
  return {node[input], find(node.proto().inputs[input]).is_optional};
}

Values Scope::returning(const Bindings& results) {
  returned_ = results;
  Values values;
  for (const Binding& result : results) values.push_back(result.value);
  return values;
}

const AttributeProto* Scope::resolve(const AttributeProto& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  if (!caller_)
    fail("the attribute \"{}\" refers to a function's, outside any function", attribute.name);
  if (const AttributeProto* given = caller_->find_attribute(attribute.reference)) return given;
  const auto found =
      std::ranges::find(function_->defaults, attribute.reference, &AttributeProto::name);
  return found == function_->defaults.end() ? nullptr : &*found;
}

uint64_t Scope::call_site() const {
  return caller_ ? caller_->scope().call_site() * 1'000'003 + caller_->proto().serial + 1 : 0;
}

int64_t Scope::opset_of(const NodeProto& node) const {
  const auto found = std::ranges::find(opsets_, node.domain, &Opset::domain);
  if (found != opsets_.end()) return found->version;
  if (caller_) return caller_->scope().opset_of(node);
  if (node.domain.empty()) fail("the model imports no opset of the default domain");
  return 1;
}

void Scope::bind_arguments(const GraphProto& graph, const Bindings& arguments) {
  if (depth_ > kMaxDepth)
    fail("subgraphs and functions nest deeper than the limit of {}", kMaxDepth);
  for (size_t i = 0; i < arguments.size(); ++i) define(graph.inputs[i].name, arguments[i]);
}

Bindings Scope::call(const Node& node, std::string_view attribute, const Bindings& arguments) {
  const AttributeProto* found = node.find_attribute(attribute);
  if (!found || found->graphs.size() != 1) fail("needs a graph as its attribute \"{}\"", attribute);
  const GraphProto& graph = found->graphs[0];
  // Further inputs may be those that old models list for their initializers.
  if (arguments.size() > graph.inputs.size() ||
      graph.inputs.size() > arguments.size() + graph.initializers.size()) {
    fail("its {} must take {} inputs, but takes {}", attribute, arguments.size(),
         graph.inputs.size());
  }
  Scope inner(context, opsets_);
  inner.outer_ = this;
  inner.caller_ = caller_;
  inner.function_ = function_;
  inner.depth_ = depth_ + 1;
  inner.bind_arguments(graph, arguments);
  return inner.build(graph);
}

Values Scope::apply(const Node& node, const FunctionProto& function) {
  Bindings arguments;
  for (const std::string_view name : node.proto().inputs) arguments.push_back(find(name));
  if (arguments.size() > function.body.inputs.size()) {
    fail("takes {} inputs, but is given {}", function.body.inputs.size(), arguments.size());
  }
  arguments.resize(function.body.inputs.size());
  Scope inner(context, function.opsets);
  inner.caller_ = &node;
  inner.function_ = &function;
  inner.depth_ = depth_ + 1;
  inner.bind_arguments(function.body, arguments);
  return returning(inner.build(function.body));
}

Values Scope::apply(const Node& node) {
  const Catalogue::Entry entry = context.catalogue.find(node.proto());
  if (const auto* own = std::get_if<const Operator*>(&entry)) return apply_own(node, **own);
  if (const auto* function = std::get_if<const FunctionProto*>(&entry))
    return apply(node, **function);
  if (const auto* custom = std::get_if<const Operation*>(&entry))
    return apply_custom(node, **custom);
  fail("the operator is not supported");
}

void Scope::build(const NodeProto& proto) {
  if (--context.builds_left < 0) throw TooManyBuilds();
  Values inputs;
  for (const std::string_view name : proto.inputs) inputs.push_back(find(name).value);
  returned_.clear();
  const Values results = apply(Node(proto, *this, std::move(inputs), opset_of(proto)));
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    const std::string_view name = proto.outputs[i];
    if (name.empty()) continue;
    if (i >= results.size() || !results[i]) fail("has no output {} to give as \"{}\"", i, name);
    define(name, {results[i], i < returned_.size() && returned_[i].is_optional});
  }
}

Bindings Scope::build(const GraphProto& graph) {
  Builder& builder = context.builder;
  Faults faults;
  const auto initialise = [&](std::string_view name, const auto& tensor) {
    if (names_.contains(name)) return;  // It is the default of an input.
    const auto read = [&] {
      define(name, {builder.constant(context.weights.read(tensor), std::string(name))});
    };
    if (!faults.attempt("initializer", name, read)) names_[name].reset();
  };
  for (const TensorProto& tensor : graph.initializers) initialise(tensor.name, tensor);
  for (const SparseTensorProto& tensor : graph.sparse_initializers)
    initialise(tensor.values.name, tensor);

  const std::string outer_label = builder.set_label({});
  for (const NodeProto& node : graph.nodes) {
    builder.set_label(std::string(label_of(node)));
    if (faults.attempt(node.op_type, label_of(node), [&] { build(node); })) continue;
    for (const std::string_view name : node.outputs) names_[name].reset();
  }
  builder.set_label(outer_label);

  Bindings results;
  for (const ValueInfoProto& output : graph.outputs) {
    faults.attempt("output", output.name, [&] {
      results.push_back(find(output.name));
      if (!results.back().value) fail("it has no value");
    });
  }
  faults.report();
  return results;
}

}  // namespace tenon::formats::onnx
