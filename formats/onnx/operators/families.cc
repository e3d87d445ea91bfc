#include "formats/onnx/operators/families.h"

#include <unordered_map>

namespace tenon::formats::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto operators = [] {
    const std::vector<Family> families = {
        // clang-format off
        activation_operators(),
        arithmetic_operators(),
        attention_operators(),
        block_format_operators(),
        block_weight_operators(),
        box_operators(),
        cast_operators(),
        control_operators(),
        convolution_operators(),
        expert_operators(),
        gather_operators(),
        generator_operators(),
        grid_operators(),
        group_query_operators(),
        layout_operators(),
        linear_algebra_operators(),
        linear_attention_operators(),
        microsoft_attention_operators(),
        microsoft_operators(),
        ngram_operators(),
        normalisation_operators(),
        packing_operators(),
        pooling_operators(),
        quantisation_operators(),
        random_operators(),
        recurrent_operators(),
        reduction_operators(),
        region_operators(),
        requantised_operators(),
        resize_operators(),
        sequence_operators(),
        signal_operators(),
        slice_operators(),
        training_operators(),
        // clang-format on
    };
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const Family family : families) {
      for (const Operator& row : family) by_name.emplace(row.name, &row);
    }
    return by_name;
  }();
  const auto found = operators.find(name);
  return found == operators.end() ? nullptr : found->second;
}

Value apply_standard(std::string_view name, const Node& node, Values inputs) {
  const Operator& standard = *find_operator(name);
  const Node changed(node.proto(), node.scope(), std::move(inputs), kNewestOpset);
  return standard.one ? standard.one(changed) : standard.many(changed).at(0);
}

}  // namespace tenon::formats::onnx
