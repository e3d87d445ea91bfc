#include "formats/onnx/signature.h"

#include <fnmatch.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ops/table.h"
#include "formats/onnx/node_order.h"

namespace tenon::formats::onnx {
namespace {

using abstract::Tensor;

// Before this version every initializer had to be listed as an input, so that meant nothing.
constexpr int64_t kFirstVersionWithDefaults = 4;

// What exporters write for a size that has no name.
constexpr std::string_view kPlaceholders[] = {"", "?", "*", "-1", "None"};

bool lacks_rank(const TypeProto& type) {
  return type.item.empty() ? !type.shape : lacks_rank(type.item[0]);
}

// Sizes of one name are one symbol. A size without a name is called after its input and axis.
//
// A merged decoder's first step passes stand-ins, of any length, for what only its other branch
// reads. So past its first axis, such an input shares names only with others of its branch, and
// with state. An input that is only expanded may be given as one zero, and so shares no name.
Tensor with_symbols(const Tensor& type, const ValueInfoProto& input, std::string_view branch,
                    const std::set<std::string_view>& sizes_of_state, bool is_only_expanded) {
  Shape shape = type.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].constant()) continue;
    const std::string_view name = input.type.shape ? (*input.type.shape)[axis].name : "";
    const bool is_named = !is_only_expanded && std::ranges::count(kPlaceholders, name) == 0;
    const bool is_shared = branch.empty() || axis == 0 || sizes_of_state.contains(name);
    const std::string suffix = is_shared ? "" : fmt::format("_in_{}", branch);
    shape[axis] = Dim::symbol(is_named ? fmt::format("{}{}", name, suffix)
                                       : fmt::format("{}.{}", input.name, axis));
  }
  return type.with_shape(shape);
}

bool shares_a_name(const ValueInfoProto& input, const GraphProto& graph) {
  const auto is_same = [](const TypeProto::Dimension& a, const TypeProto::Dimension& b) {
    return a.value < 0 && a.name == b.name;
  };
  return input.type.shape && std::ranges::any_of(graph.inputs, [&](const ValueInfoProto& other) {
           return &other != &input && other.type.shape &&
                  std::ranges::find_first_of(*input.type.shape, *other.type.shape, is_same) !=
                      input.type.shape->end();
         });
}

// Only for these is it reasonable to compile the model once for each value.
bool is_setting(Value input) {
  const Tensor* type = input.type().get_if<Tensor>();
  return type && (type->rank() <= 1 ||
                  proves_less_equal(element_count(type->shape()), Tensor::kMaxElements));
}

template <class T>
std::optional<T> entry_of(const std::map<std::string, T>& map, const std::string& name) {
  const auto found = map.find(name);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Type declared_type(const TypeProto& declared, std::optional<int> rank) {
  if (declared.kind == TypeProto::Kind::kOther)
    fail("maps, sparse tensors and opaque values are not supported");
  if (!declared.item.empty()) return abstract::List{declared_type(declared.item[0], rank)};
  const DType dtype = dtype_of(declared.data_type);
  if (!declared.shape) return rank ? Type(Tensor(dtype, Shape(*rank, Dim::unknown()))) : Type();
  Shape shape;
  for (const TypeProto::Dimension& size : *declared.shape)
    shape.push_back(size.value < 0 ? Dim::unknown() : size.value);
  return Tensor(dtype, shape);
}

Signature::Signature(const ModelProto& model, Weights& weights, const OnnxOptions& options,
                     Builder& builder)
    : graph_(model.graph),
      options_(options),
      builder_(builder),
      for_one_branch_(used_by_one_branch(model.graph)),
      only_expanded_(only_expanded(model.graph)) {
  std::unordered_map<std::string_view, const TensorProto*> initializers;
  for (const TensorProto& tensor : graph_.initializers) initializers[tensor.name] = &tensor;
  for (const ValueInfoProto& input : graph_.inputs) {
    if (!input.type.shape || !std::ranges::count(options.state, input.name)) continue;
    for (const TypeProto::Dimension& size : *input.type.shape) sizes_of_state_.insert(size.name);
  }
  Needs needs;
  std::unordered_set<std::string_view> names;
  for (const ValueInfoProto& input : graph_.inputs) {
    const TensorProto* initializer = initializers[input.name];
    if (initializer && model.ir_version < kFirstVersionWithDefaults) continue;
    try {
      if (!names.insert(input.name).second) fail("two inputs have this name");
      add_input(input, initializer ? std::optional(weights.read(*initializer)) : std::nullopt,
                needs);
    } catch (const std::runtime_error& error) {
      fail("input \"{}\": {}", input.name, error.what());
    }
  }
  for (const std::string& pattern : options.trainable) add_trainable(pattern, weights);
  defer(needs);
}

void Signature::add_trainable(const std::string& pattern, Weights& weights) {
  bool found = false;
  for (const TensorProto& tensor : graph_.initializers) {
    const std::string name(tensor.name);
    if (name != pattern && fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
    const Constant initial = weights.read(tensor);
    if (!is_floating(initial.dtype)) continue;
    found = true;
    if (std::ranges::count(inputs_, name, &compiler::Input::name)) continue;
    inputs_.push_back({name, initial});
    parameters_.push_back(
        builder_.input(inputs_.back(), Tensor(initial.dtype, as_dims(initial.shape))));
    arguments_.push_back(parameters_.back());
  }
  if (!found)
    fail("no floating-point initializer matches \"{}\", so it cannot be trained", pattern);
}

void Signature::add_input(const ValueInfoProto& declared, std::optional<Constant> fallback,
                          Needs& needs) {
  const std::string name(declared.name);
  std::optional<int> rank = entry_of(options_.ranks, name);
  if (lacks_rank(declared.type) && !rank) needs.ranks.insert(inputs_.size());
  Type type = declared_type(declared.type, rank.value_or(0));
  if (type.is<Tensor>()) {
    const std::optional<Integers> shape = entry_of(options_.shapes, name);
    type = shape ? type.as<Tensor>().with_shape(as_dims(*shape))
                 : with_symbols(
                       type.as<Tensor>(), declared, for_one_branch_[declared.name], sizes_of_state_,
                       only_expanded_.contains(declared.name) && shares_a_name(declared, graph_));
  }
  if (fallback && !(type.is<Tensor>() && type.as<Tensor>().dtype() == fallback->dtype)) {
    fail("it is declared as {}, but its initializer holds {}", type.str(),
         abstract::name(fallback->dtype));
  }
  inputs_.push_back({name, std::move(fallback), declared.type.kind == TypeProto::Kind::kOptional});
  parameters_.push_back(builder_.input(inputs_.back(), type));
  const std::optional<Constant> value = entry_of(options_.values, name);
  arguments_.push_back(value ? builder_.constant(*value) : parameters_.back());
}

void Signature::add_needs(const Dim& size, Needs& needs) const {
  for (const std::string& symbol : builder_.root_symbols(size)) {
    const auto binder = std::ranges::find_if(parameters_, [&](Value input) {
      return input.type().is<Tensor>() && std::ranges::count(input.shape(), Dim::symbol(symbol));
    });
    if (binder != parameters_.end()) {
      needs.shapes.insert(binder - parameters_.begin());
      continue;
    }
    // The symbol was read from data. Most often that is a shape, given as an input.
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Tensor* type = arguments_[i].type().get_if<Tensor>();
      if (type && type->can_track_elements() && !arguments_[i].constant()) needs.values.insert(i);
    }
  }
}

void Signature::defer_for(const Dim& size) const {
  Needs needs;
  add_needs(size, needs);
  defer(needs);
}

void Signature::defer_for(Value value) const {
  Needs needs;
  std::unordered_set<ValueId> seen;
  for (Values pending{value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!seen.insert(next.id).second) continue;
    if (const compiler::Node* producer = next.producer()) {
      for_each_use(*producer, [&](ValueId id) { pending.push_back({&builder_, id}); });
      Attributes::for_each_dim(producer->attributes,
                               [&](const Dim& size) { add_needs(size, needs); });
    } else if (const auto input = std::ranges::find(parameters_, next);
               input != parameters_.end()) {
      if (!is_setting(next)) return;
      needs.values.insert(input - parameters_.begin());
    }
  }
  defer(needs);
}

void Signature::defer(const Needs& needs) const {
  std::string wanted;
  const auto names_of = [&](const std::set<size_t>& positions, std::string_view what) {
    std::vector<std::string> names;
    for (const size_t i : positions) {
      names.push_back(inputs_[i].name);
      wanted += fmt::format("{}the {} of \"{}\"", wanted.empty() ? "" : ", ", what, names.back());
    }
    return names;
  };
  const auto values = names_of(needs.values, "value"), ranks = names_of(needs.ranks, "rank"),
             shapes = names_of(needs.shapes, "shape");
  if (wanted.empty()) return;

  DeferredImport deferred("the model is compiled at its first run, since it needs " + wanted);
  deferred.values = values;
  deferred.ranks = ranks;
  deferred.shapes = shapes;
  deferred.inputs = inputs_;
  for (const Value& parameter : parameters_) deferred.input_types.push_back(parameter.type());
  for (const ValueInfoProto& output : graph_.outputs) {
    deferred.outputs.push_back(
        {std::string(output.name), output.type.kind == TypeProto::Kind::kOptional});
  }
  throw deferred;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

}  // namespace tenon::formats::onnx
