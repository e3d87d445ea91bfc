#include "backends/gpu/planner.h"

#include <algorithm>

#include "backends/gpu/scalars.h"

namespace tenon::gpu {
namespace {

constexpr std::pair<std::string_view, void (*)(Planner&, const Node&)> kRoots[] = {
    {"reduce_sum", plan_reduction},
    {"reduce_prod", plan_reduction},
    {"reduce_max", plan_reduction},
    {"reduce_min", plan_reduction},
    {"argmax", plan_arg_extreme},
    {"argmin", plan_arg_extreme},
    {"cumsum", plan_scan},
    {"cumprod", plan_scan},
    {"softmax", plan_softmax},
    {"log_softmax", plan_softmax},
    {"layer_norm", plan_norm},
    {"rms_norm", plan_norm},
    {"scatter", plan_scatter},
    {"store", plan_scatter},
    {"concat", plan_parts},
    {"sizes", plan_parts},
    {"argsort", plan_argsort},
    {"attention", plan_attention},
    {"masked_attention", plan_attention},
};

auto find_root(const Node& node) {
  return std::ranges::find_if(kRoots, [&](const auto& root) { return root.first == node.op; });
}

std::optional<Layout> reshaped(const Layout& layout, const Sizes& from, const Sizes& to) {
  Layout result{layout.buffer, layout.offset, Sizes(to.size())};
  size_t from_begin = 0, to_begin = 0;
  for (const auto& [from_end, to_end] : matching_runs(from, to)) {
    std::optional<Size> innermost, expected;
    for (size_t axis = from_end; axis-- > from_begin;) {
      if (from[axis] == 1) continue;
      if (expected && layout.strides[axis] != *expected) return {};
      if (!innermost) innermost = layout.strides[axis];
      expected = layout.strides[axis] * from[axis];
    }
    Size stride = innermost.value_or(1);
    for (size_t axis = to_end; axis-- > to_begin; stride = stride * to[axis]) {
      result.strides[axis] = stride;
    }
    std::tie(from_begin, to_begin) = std::pair(from_end, to_end);
  }
  return result;
}

std::optional<Layout> sliced(Layout layout, const Node& node) {
  for (size_t axis = 0; axis < layout.strides.size(); ++axis) {
    const Size step = node.dims("steps")[axis];
    if (step.constant().value_or(0) <= 0) return {};
    layout.offset = layout.offset + layout.strides[axis] * node.dims("starts")[axis];
    layout.strides[axis] = layout.strides[axis] * step;
  }
  return layout;
}

}  // namespace

bool Layout::is_dense(const Sizes& shape) const {
  const Sizes dense = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

// Matches from the last axis on. What is left at the front is one run: its sizes must agree, even
// if that does not show.
std::vector<std::pair<size_t, size_t>> matching_runs(const Sizes& from, const Sizes& to) {
  std::vector<std::pair<size_t, size_t>> ends{{from.size(), to.size()}};
  const auto split_off_run = [&] {
    const auto [from_end, to_end] = ends.back();
    for (size_t i = from_end; i-- > 1;) {
      const Size count = product(std::span(from).subspan(i, from_end - i));
      for (size_t j = to_end; j-- > 1 && count != 0;) {
        if (count != product(std::span(to).subspan(j, to_end - j))) continue;
        ends.emplace_back(i, j);
        return true;
      }
    }
    return false;
  };
  while (split_off_run()) continue;
  return {ends.rbegin(), ends.rend()};
}

Planner::Planner(const Dataflow& flow, const Abilities& abilities)
    : flow(flow), abilities(abilities), fusion(fuse(flow)), buffers_(flow.tensors.size(), -1) {}

bool Planner::is_stored(int tensor) const {
  const int producer = flow.tensors[tensor].producer;
  return producer < 0 || fusion.is_root[producer];
}

int Planner::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(buffer);
  return std::ssize(plan_.buffers) - 1;
}

int Planner::add_scratch(DType dtype, const Size& count) {
  const int buffer = add_buffer({Buffer::Kind::kScratch});
  scratch_[buffer] = {count * size_of(dtype)};
  plan_.extents.push_back(add_size(count));
  return buffer;
}

int Planner::fault_buffer() {
  if (fault_buffer_ < 0) fault_buffer_ = add_buffer({Buffer::Kind::kFault});
  return fault_buffer_;
}

Layout Planner::storage(int id) {
  const Tensor& tensor = flow.tensors[id];
  if (buffers_[id] < 0) {
    buffers_[id] = tensor.packed        ? add_buffer({Buffer::Kind::kPacked, 0, tensor.packed})
                   : tensor.input >= 0  ? add_buffer({Buffer::Kind::kInput, tensor.input})
                   : tensor.output >= 0 ? add_buffer({Buffer::Kind::kOutput, tensor.output})
                                        : add_scratch(tensor.dtype, tensor.count());
  }
  Layout layout{buffers_[id], 0, dense_strides(tensor.shape)};
  for (int axis = 0; tensor.strided && axis < tensor.rank(); ++axis) {
    layout.strides[axis] = Size::stride(tensor.input, axis);
    plan_.extents.push_back(add_size(layout.strides[axis] * tensor.shape[axis] * tensor.rank()));
  }
  return layout;
}

std::optional<Layout> Planner::view(int id) {
  if (is_stored(id)) return storage(id);
  const Node& node = flow.nodes[flow.tensors[id].producer];
  if (node.op != "copy" && node.op != "reshape" && node.op != "slice" && node.op != "transpose") {
    return {};
  }
  std::optional<Layout> layout = view(node.operands[0]);
  if (!layout || node.op == "copy") return layout;
  if (node.op == "slice") return sliced(*layout, node);
  if (node.op == "reshape") {
    return reshaped(*layout, flow.operand(node, 0).shape, flow.tensors[id].shape);
  }
  Sizes strides;
  for (const int64_t axis : node.integers("permutation")) strides.push_back(layout->strides[axis]);
  layout->strides = std::move(strides);
  return layout;
}

void Planner::use(int buffer) {
  const auto found = scratch_.find(buffer);
  if (found == scratch_.end()) return;
  found->second.last_step = plan_.steps.size();
  if (found->second.first_step < 0) found->second.first_step = found->second.last_step;
}

void Planner::add_kernel(const std::string& definition, const Size& groups,
                         std::vector<int> buffers, const Sizes& sizes) {
  if (groups == 0) return;
  const auto [found, is_new] = kernels_.emplace(definition, plan_.kernel_count);
  if (is_new) plan_.source += "\nKERNEL " + kernel_name(plan_.kernel_count++) + definition;
  for (const int buffer : buffers) use(buffer);
  KernelStep step{found->second, add_size(groups), std::move(buffers)};
  for (const Size& size : sizes) step.sizes.push_back(add_size(size));
  plan_.steps.push_back(std::move(step));
}

void Planner::add_product(ProductStep step) {
  for (const auto* operand : {&step.a, &step.b, &step.result, &step.bias, &step.residual}) {
    use(operand->buffer);
  }
  plan_.steps.push_back(std::move(step));
}

// Tensors share a slot only if their sizes grow together, so that none wastes much of it.
void Planner::assign_slots() {
  std::multimap<int, int> by_first_step;
  for (const auto& [buffer, scratch] : scratch_) by_first_step.emplace(scratch.first_step, buffer);
  std::vector<const Scratch*> holders;
  for (const auto& [first_step, buffer] : by_first_step) {
    const Scratch& scratch = scratch_[buffer];
    size_t slot = holders.size();
    for (size_t i = 0; i < holders.size(); ++i) {
      if (holders[i]->last_step >= first_step) continue;
      if (holders[i]->bytes.is_multiple_of_same_terms(scratch.bytes)) slot = i;
      if (holders[i]->bytes == scratch.bytes) break;
    }
    holders.resize(std::max(holders.size(), slot + 1));
    plan_.slots.resize(holders.size());
    holders[slot] = &scratch;
    plan_.buffers[buffer].index = slot;
    const int bytes = add_size(first_step < 0 ? 0 : scratch.bytes);
    if (!std::ranges::count(plan_.slots[slot], bytes)) plan_.slots[slot].push_back(bytes);
  }
}

Plan Planner::finish() && {
  assign_slots();
  for (const Tensor& tensor : flow.tensors) plan_.extents.push_back(add_size(tensor.count()));
  std::ranges::sort(plan_.extents);
  plan_.extents.erase(std::unique(plan_.extents.begin(), plan_.extents.end()), plan_.extents.end());
  plan_.source.insert(0, kScalarFunctions);
  return std::move(plan_);
}

bool has_plan(const Node& node) {
  return is_pointwise(node) || find_root(node) != std::end(kRoots) || node.op == "matmul" ||
         node.op == "conv" || node.op == "pool";
}

Plan make_plan(const Dataflow& flow, const Abilities& abilities) {
  Planner planner(flow, abilities);
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const Node& node = flow.nodes[i];
    if (!planner.fusion.is_root[i]) continue;
    if (const int product = planner.fusion.product[i]; product >= 0) {
      plan_product(planner, flow.nodes[product], node);
    } else if (is_pointwise(node)) {
      plan_pointwise(planner, node);
    } else {
      find_root(node)->second(planner, node);
    }
  }
  return std::move(planner).finish();
}

}  // namespace tenon::gpu
