#include "backends/gpu/planner.h"

#include <algorithm>

#include "backends/gpu/scalars.h"
#include "backends/planning/lifetimes.h"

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
    {"top_k", plan_top_k},
    {"conv", plan_library_conv},
    {"attention", plan_attention},
    {"masked_attention", plan_attention},
};

auto find_root(const Node& node) {
  return std::ranges::find_if(kRoots, [&](const auto& root) { return root.first == node.op; });
}

// The vendors' libraries take no negative strides.
bool steps_forwards(const Node& slice) {
  return std::ranges::all_of(
      slice.dims("steps"), [](plugins::Dim step) { return step.is_constant() && step.value > 0; });
}

}  // namespace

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
  return producer < 0 || fusion.is_root(producer);
}

int Planner::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(buffer);
  return std::ssize(plan_.buffers) - 1;
}

int Planner::add_scratch(DType dtype, const Size& count) {
  const int buffer = add_buffer({Buffer::Kind::kScratch});
  scratch_[buffer] = count * size_of(dtype);
  plan_.extents.push_back(count);
  return buffer;
}

int Planner::fault_buffer() {
  if (fault_buffer_ < 0) fault_buffer_ = add_buffer({Buffer::Kind::kFault});
  return fault_buffer_;
}

View Planner::storage(int id) {
  const FlowTensor& tensor = flow.tensors[id];
  if (buffers_[id] < 0) {
    buffers_[id] = tensor.packed        ? add_buffer({Buffer::Kind::kPacked, 0, tensor.packed})
                   : tensor.input >= 0  ? add_buffer({Buffer::Kind::kInput, tensor.input})
                   : tensor.output >= 0 ? add_buffer({Buffer::Kind::kOutput, tensor.output})
                                        : add_scratch(tensor.dtype, tensor.count());
  }
  View view{.dtype = tensor.dtype,
            .buffer = buffers_[id],
            .shape = tensor.shape,
            .strides = dense_strides(tensor.shape)};
  for (int axis = 0; tensor.strided && axis < tensor.rank(); ++axis) {
    view.strides[axis] = flow.sizes->input_stride(tensor.input, axis);
    plan_.extents.push_back(view.strides[axis] * tensor.shape[axis] * tensor.rank());
  }
  return view;
}

std::optional<View> Planner::view(int id) {
  if (is_stored(id)) return storage(id);
  const Node& node = flow.nodes[flow.tensors[id].producer];
  const bool is_view = node.op == "copy" || node.op == "reshape" || node.op == "transpose" ||
                       (node.op == "slice" && steps_forwards(node));
  const std::optional<View> source = is_view ? view(node.operands[0]) : std::nullopt;
  if (!source) return std::nullopt;
  return planning::rearranged(*flow.sizes, node, *source, flow.tensors[id].shape);
}

void Planner::begin(std::span<const int> nodes) {
  current_ = {.kind = flow.nodes[nodes.back()].op};
  for (const int index : nodes) {
    for (const int result : flow.nodes[index].results) {
      if (flow.tensors[result].origin >= 0) current_.nodes.push_back(flow.tensors[result].origin);
    }
  }
}

void Planner::record(std::vector<int> buffers, std::string kind) {
  std::erase(buffers, -1);
  plan_.steps.push_back(
      {.kind = std::move(kind), .nodes = current_.nodes, .buffers = std::move(buffers)});
}

void Planner::add_kernel(const std::string& definition, const Size& groups,
                         std::vector<int> buffers, const Sizes& sizes) {
  if (groups == 0) return;
  const auto [found, is_new] = kernels_.emplace(definition, plan_.kernel_count);
  if (is_new) plan_.source += "\nKERNEL " + kernel_name(plan_.kernel_count++) + definition;
  record(buffers, current_.kind + " kernel");
  plan_.launches.emplace_back(KernelStep{
      .kernel = found->second, .groups = groups, .buffers = std::move(buffers), .sizes = sizes});
}

void Planner::add_product(ProductStep step) {
  record({step.a.buffer, step.b.buffer, step.result.buffer, step.bias.buffer, step.residual.buffer},
         "library product");
  plan_.launches.emplace_back(std::move(step));
}

void Planner::add_network_step(NetworkStep step) {
  std::vector<int> buffers;
  for (const View& x : step.tensors) buffers.push_back(x.buffer);
  record(std::move(buffers), "library " + current_.kind);
  plan_.launches.emplace_back(std::move(step));
}

LaunchPlan Planner::finish() && {
  planning::Slots slots = planning::assign_slots(scratch_, plan_.steps);
  // One that no step uses still gets an address.
  if (slots.bytes.empty() && !scratch_.empty()) slots.bytes.push_back(0);
  for (const auto& [buffer, slot] : slots.holder) plan_.buffers[buffer].index = slot;
  plan_.slots = std::move(slots.bytes);
  plan_.sizes = flow.sizes;
  for (const FlowTensor& tensor : flow.tensors) {
    plan_.extents.push_back(tensor.is_pool ? tensor.shape[0] : tensor.count());
  }
  std::ranges::sort(plan_.extents);
  plan_.extents.erase(std::unique(plan_.extents.begin(), plan_.extents.end()), plan_.extents.end());
  plan_.source.insert(0, kScalarFunctions);
  return std::move(plan_);
}

bool has_plan(const Node& node) {
  if (node.op == "decode_blocks" || node.op == "matmul_blocks")
    return has_block_format(node.text("format"));
  for (const char* lowered :
       {"matmul", "matmul_narrow", "matmul_quantized", "matmul_quantized_int8", "pool"}) {
    if (node.op == lowered) return true;
  }
  return is_pointwise(node) || find_root(node) != std::end(kRoots);
}

LaunchPlan make_plan(const Dataflow& flow, const Abilities& abilities) {
  Planner planner(flow, abilities);
  const std::vector<std::vector<int>> groups = planner.fusion.groups();
  for (size_t i = 0; i < flow.nodes.size(); ++i) {
    const Node& node = flow.nodes[i];
    if (groups[i].empty()) continue;
    planner.begin(groups[i]);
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
