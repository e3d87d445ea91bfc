#include "runtime/host/offer.h"

#include <algorithm>

#include "tenon/abstract/error.h"

namespace tenon::runtime {

std::optional<int64_t> likely_value(const Dim& size, const LikelySizes& sizes) {
  std::map<std::string, Dim> values;
  for (const std::string& name : size.symbols()) {
    const auto found = sizes.find(name);
    if (found == sizes.end()) return std::nullopt;
    values.emplace(name, found->second);
  }
  try {
    return size.substitute(values).constant();
  } catch (const abstract::Error&) {
    return std::nullopt;  // It overflows, or divides by zero.
  }
}

Offer::Offer(const Program& program, std::span<const Node* const> nodes,
             const std::function<bool(ValueId)>& is_output) {
  std::unordered_map<ValueId, int32_t> indices;
  for (const Node* node : nodes) {
    std::vector<int32_t> operands, results;
    for (const ValueId id : node->operands) {
      if (!indices.contains(id)) {
        const std::optional<compiler::Constant>& constant = program.values[id].constant;
        const abstract::Tensor& type = program.tensor(id);
        indices[id] =
            add_input(type.dtype(), type.shape(), constant ? constant->data.get() : nullptr);
        values_.back().is_mapped = constant && constant->mapped;
        input_ids_.push_back(id);
      }
      operands.push_back(indices[id]);
    }
    for (const ValueId id : node->results) {
      const abstract::Tensor& type = program.tensor(id);
      const bool leaves = is_output(id);
      results.push_back(indices[id] = add_result(type.dtype(), type.shape(), leaves));
      if (leaves) output_ids_.push_back(id);
    }
    const effects::EffectSet effects =
        node->op->effects ? node->op->effects(*node->op, *node) : effects::EffectSet();
    add_node(node->op->name(), node->attributes, std::move(operands), std::move(results), effects)
        .label = node->label.c_str();
  }
}

TenonDim Offer::add_dim(const Dim& dim) {
  if (dim.constant()) return {*dim.constant(), -1};
  const auto found = symbol_indices_.emplace(dim, symbols_.size());
  if (found.second) symbols_.push_back(dim);
  return {0, found.first->second};
}

const TenonDim* Offer::add_dims(const Shape& dims) {
  std::vector<TenonDim>& added = dims_.emplace_back();
  for (const Dim& dim : dims) added.push_back(add_dim(dim));
  return added.data();
}

int32_t Offer::add_value(DType dtype, const Shape& shape, const void* constant) {
  values_.push_back({sizeof(TenonTensorInfo), dtype, static_cast<int32_t>(shape.size()),
                     add_dims(shape), constant});
  value_pointers_.push_back(&values_.back());
  return static_cast<int32_t>(values_.size() - 1);
}

int32_t Offer::add_input(DType dtype, const Shape& shape, const void* constant) {
  return inputs_.emplace_back(add_value(dtype, shape, constant));
}

int32_t Offer::add_result(DType dtype, const Shape& shape, bool is_output) {
  const int32_t index = add_value(dtype, shape, nullptr);
  if (is_output) outputs_.push_back(index);
  return index;
}

const TenonAttribute* Offer::add_attribute(const compiler::Attribute& attribute) {
  TenonAttribute added{sizeof(TenonAttribute), attribute.name.c_str(), TENON_ATTRIBUTE_INTEGER, 1};
  if (const auto* dim = std::get_if<Dim>(&attribute.value)) {
    added.integers = add_dims({*dim});
  } else if (const auto* dims = std::get_if<Shape>(&attribute.value)) {
    added.kind = TENON_ATTRIBUTE_INTEGERS;
    added.count = static_cast<int32_t>(dims->size());
    added.integers = add_dims(*dims);
  } else if (const auto* real = std::get_if<double>(&attribute.value)) {
    added.kind = TENON_ATTRIBUTE_REAL;
    added.reals = real;
  } else if (const auto* reals = std::get_if<std::vector<double>>(&attribute.value)) {
    added.kind = TENON_ATTRIBUTE_REALS;
    added.count = static_cast<int32_t>(reals->size());
    added.reals = reals->data();
  } else {
    added.kind = TENON_ATTRIBUTE_TEXT;
    added.count = 0;
    added.text = std::get<std::string>(attribute.value).c_str();
  }
  return &attributes_.emplace_back(added);
}

TenonNode& Offer::add_node(std::string_view op, const compiler::Attributes& attributes,
                           std::vector<int32_t> operands, std::vector<int32_t> results,
                           const effects::EffectSet& effects) {
  std::vector<const TenonAttribute*>& list = attribute_lists_.emplace_back();
  for (const compiler::Attribute& attribute : attributes) list.push_back(add_attribute(attribute));
  std::vector<int32_t>& access = indices_.emplace_back(operands.size(), TENON_READ);
  for (const effects::Effect& effect : effects) {
    if (effect.is(effects::kWrite)) access[effect.input()] = TENON_WRITE;
    if (effect.is(effects::kAccum)) access[effect.input()] = TENON_ACCUMULATE;
  }
  TenonNode& node = nodes_.emplace_back(TenonNode{
      .struct_size = sizeof(TenonNode),
      .op = op.data(),  // Every operation's name is a C string.
      .label = "",
      .operand_count = static_cast<int32_t>(operands.size()),
      .result_count = static_cast<int32_t>(results.size()),
      .attribute_count = static_cast<int32_t>(list.size()),
      .available = 1,
      .effects = access.data(),
      .attributes = list.data(),
  });
  node.operands = indices_.emplace_back(std::move(operands)).data();
  node.results = indices_.emplace_back(std::move(results)).data();
  node_pointers_.push_back(&node);
  return node;
}

const TenonGraph& Offer::graph(const LikelySizes& likely) {
  likely_symbols_.clear();
  for (size_t i = 0; i < symbols_.size() && !likely.empty(); ++i)
    likely_symbols_.push_back(
        std::max<int64_t>(likely_value(symbols_[i], likely).value_or(-1), -1));
  const auto count = [](const auto& items) { return static_cast<int32_t>(items.size()); };
  graph_ = {.struct_size = sizeof(TenonGraph),
            .value_count = count(values_),
            .node_count = count(nodes_),
            .input_count = count(inputs_),
            .output_count = count(outputs_),
            .values = value_pointers_.data(),
            .nodes = node_pointers_.data(),
            .inputs = inputs_.data(),
            .outputs = outputs_.data(),
            .likely_symbols = likely_symbols_.empty() ? nullptr : likely_symbols_.data(),
            .symbol_count = count(symbols_)};
  return graph_;
}

}  // namespace tenon::runtime
