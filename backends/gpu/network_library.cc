// The convolutions and attentions that go to a vendor's library of networks.
#include <algorithm>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {
namespace {

View dense_operand(Planner& planner, int tensor, const Size& enabled) {
  const std::optional<View> layout = planner.view(tensor);
  if (layout && layout->is_dense()) {
    View dense = *layout;
    dense.strides = dense_strides(dense.shape);
    return dense;
  }
  return plan_dense_copy(planner, tensor, planner.flow.tensors[tensor].dtype, enabled);
}

NetworkStep step_for(Planner& planner, const Node& node, NetworkCall::Kind kind,
                     const Size& enabled) {
  NetworkStep step{enabled, {kind, planner.flow.result(node).dtype}};
  for (const int operand : node.operands)
    step.tensors.push_back(dense_operand(planner, operand, enabled));
  step.tensors.push_back(planner.storage(node.results[0]));
  return step;
}

}  // namespace

void plan_library_conv(Planner& planner, const Node& node) {
  NetworkStep step = step_for(planner, node, NetworkCall::Kind::kConvolution,
                              min(planner.flow.result(node).count(), 1));
  step.call.strides = node.integers("strides");
  step.call.dilations = node.integers("dilations");
  step.low = planner.flow.sizes_of(node, "low");
  step.high = planner.flow.sizes_of(node, "high");
  planner.add_network_step(std::move(step));
}

Size plan_library_attention(Planner& planner, const Node& node, const Size& has_many_rows) {
  const FlowTensor &key = planner.flow.operand(node, 1), &value = planner.flow.operand(node, 2);
  const bool suits = planner.abilities.has_network_library && node.operands.size() == 3 &&
                     !node.integer("causal") && is_half(key.dtype) &&
                     key.shape[3].constant().value_or(1) % 8 == 0 &&
                     *value.shape[3].constant() % 8 == 0;
  if (!suits) return 0;
  const Size enabled =
      has_many_rows * min(key.count(), 1) * min(planner.flow.result(node).count(), 1);
  NetworkStep step = step_for(planner, node, NetworkCall::Kind::kAttention, enabled);
  step.call.scale = static_cast<float>(node.real("scale"));
  if (node.find("heads_last")) step.tensors.back() = permuted(step.tensors.back(), {0, 2, 1, 3});
  planner.add_network_step(std::move(step));
  return enabled;
}

}  // namespace tenon::gpu
