// The part of Kernel that computes a tensor's element from those of its operands, and the roots
// that need nothing else.
#include <algorithm>

#include "backends/gpu/kernel.h"

namespace tenon::gpu {
namespace {

std::string element_key(int tensor, const Index& index) {
  return splice("$ at $", tensor, index.flat);
}

// Picks one of the values by position, as a `long`.
std::string pick(Kernel& kernel, const Sizes& values, const std::string& position) {
  std::string choice;
  for (size_t i = 0; i < values.size(); ++i) {
    choice += splice("$ == $ ? $ : ", position, i, kernel.argument(values[i]));
  }
  return kernel.let("long", choice + "0");
}

}  // namespace

void Kernel::provide(int tensor, const Index& index, const std::string& name) {
  known_[element_key(tensor, index)] = {name, depth_};
}

std::string Kernel::element(int tensor, const Index& index) {
  if (const auto found = known_.find(element_key(tensor, index)); found != known_.end()) {
    return found->second.name;
  }
  const FlowTensor& info = flow_.tensors[tensor];
  const std::string name =
      let(stored_type(info.dtype), planner_.is_stored(tensor)
                                       ? load(tensor, index)
                                       : compute(flow_.nodes[info.producer], index));
  provide(tensor, index, name);
  return name;
}

std::string Kernel::element(int tensor, Names axes) {
  return element(tensor, ravel(std::move(axes), flow_.tensors[tensor].shape));
}

std::string Kernel::wide_element(int tensor, const Index& index) {
  return widen(flow_.tensors[tensor].dtype, element(tensor, index));
}

std::string Kernel::load(int tensor, const Index& index) {
  const FlowTensor& info = flow_.tensors[tensor];
  if (info.constant && info.count() == 1) return literal(info.dtype, info.constant);
  const View layout = planner_.storage(tensor);
  if (info.strided) return at(layout, info.dtype, index.axes);
  return splice("$[$]", pointer(layout.buffer, info.dtype), index.flat);
}

std::string Kernel::compute(const Node& node, const Index& index) {
  if (is_elementwise(node.op)) return elementwise(node, index);
  if (node.op == "concat") return concat(node, index);
  if (node.op == "pad") return pad(node, index);
  if (node.op == "windows") return windows(node, index);
  if (node.op == "gather") return gather(node, index);
  if (node.op == "rotary") return rotary(node, index);
  if (node.op == "resample") return resample(node, index);
  if (node.op == "gather_pages") return gather_pages(node, index);
  if (node.op == "dequantize") return dequantize(node, index);
  if (node.op == "decode_blocks") return decode_blocks(node, index);
  if (node.op == "iota") return index.flat;
  if (node.op == "sizes") {
    const std::string value = pick(*this, flow_.sizes_of(node, "values"), index.flat);
    return convert(ffi::int64, flow_.result(node).dtype, value);
  }
  return element(node.operands[0], source_of_view(node, index));
}

std::string Kernel::elementwise(const Node& node, const Index& index) {
  const FlowTensor& result = flow_.result(node);
  Names operands;
  for (const int operand : node.operands) {
    operands.push_back(
        element(operand, unbroadcast(index, result.shape, flow_.tensors[operand].shape)));
  }
  if ((node.op == "div" || node.op == "rem") && !is_float(result.dtype)) {
    code("if ($ == 0) report($, $, 0, 0, 0);", operands[1],
         pointer(planner_.fault_buffer(), ffi::int64), int{Fault::kZeroDivisor});
  }
  return apply(node.op, flow_.tensors[node.operands.back()].dtype, result.dtype, operands);
}

Index Kernel::source_of_view(const Node& node, const Index& index) {
  const Sizes &from = flow_.operand(node, 0).shape, &to = flow_.result(node).shape;
  if (node.op == "copy") return index;
  if (node.op == "broadcast") return unbroadcast(index, to, from);
  Names axes;
  if (node.op == "reshape") {
    // Run by run, which spares most divisions.
    size_t to_begin = 0;
    for (const auto& [from_end, to_end] : matching_runs(from, to)) {
      const Index run = ravel(part(index.axes, to_begin, to_end), part(to, to_begin, to_end));
      axes = join(axes, unravel(run.flat, part(from, axes.size(), from_end)).axes);
      to_begin = to_end;
    }
    return {axes, index.flat};
  }
  axes.resize(from.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (node.op == "transpose") {
      axes[node.dims("permutation")[axis].value] = index.axes[axis];
    } else {
      axes[axis] = splice("$ + $ * $", size(flow_.sizes_of(node, "starts")[axis]), index.axes[axis],
                          size(flow_.sizes_of(node, "steps")[axis]));
    }
  }
  return ravel(std::move(axes), from);
}

std::string Kernel::element_if(const std::string& condition, int tensor, Names axes,
                               const std::string& otherwise) {
  const std::string name = fresh_name();
  code("$ $ = $;\nif ($) {", stored_type(flow_.tensors[tensor].dtype), name, otherwise, condition);
  code("$ = $;\n}", name, element(tensor, std::move(axes)));
  return name;
}

std::string Kernel::concat(const Node& node, const Index& index) {
  const int64_t axis = node.integer("axis");
  std::string value = "0";
  Size start = 0;
  for (const int operand : node.operands) {
    const Size& length = flow_.tensors[operand].shape[axis];
    Names axes = index.axes;
    axes[axis] = let("idx", splice("$ - $", axes[axis], size(start)));
    value = element_if(splice("(uidx)$ < (uidx)$", axes[axis], size(length)), operand, axes, value);
    start = start + length;
  }
  return value;
}

std::string Kernel::pad(const Node& node, const Index& index) {
  const Sizes& shape = flow_.operand(node, 0).shape;
  std::string inside = "true";
  Names axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // No gap is longer than the result, unless there is a single element to put it after.
    const std::string step =
        size(min(flow_.sizes_of(node, "interior")[axis], flow_.result(node).shape[axis]) + 1);
    const std::string shifted =
        let("idx", splice("$ - $", index.axes[axis], size(flow_.sizes_of(node, "low")[axis])));
    axes.push_back(let("idx", splice("$ / $", shifted, step)));
    inside += splice(" && $0 >= 0 && $0 % $1 == 0 && $2 < $3", shifted, step, axes.back(),
                     size(shape[axis]));
  }
  const Names origin(flow_.operand(node, 1).rank(), "0");
  return element_if(inside, node.operands[0], axes, element(node.operands[1], origin));
}

std::string Kernel::windows(const Node& node, const Index& index) {
  const FlowTensor& x = flow_.operand(node, 0);
  const size_t spatial = node.dims("strides").size(), leading = x.rank() - spatial;
  Names axes = part(index.axes, 0, leading);
  std::string inside = "true";
  for (size_t i = 0; i < spatial; ++i) {
    axes.push_back(let(
        "idx",
        splice("$ * $ + $ * $ - $", index.axes[leading + spatial + i],
               size(flow_.sizes_of(node, "strides")[i]), index.axes[leading + i],
               size(flow_.sizes_of(node, "dilations")[i]), size(flow_.sizes_of(node, "low")[i]))));
    inside += splice(" && (uidx)$ < (uidx)$", axes.back(), size(x.shape[leading + i]));
  }
  const Accumulator accumulator(node.text("combine"), x.dtype);
  return element_if(inside, node.operands[0], axes, accumulator.finish(accumulator.identity));
}

void Kernel::select_on_axis(Selection& selection, const std::string& given, int64_t axis,
                            const Size& length) {
  const std::string valid = let("bool", splice("$0 >= -$1 && $0 < $1", given, size(length)));
  code("if (!$) report($, $, $, $, $);", valid, pointer(planner_.fault_buffer(), ffi::int64),
       int{Fault::kIndex}, given, axis, size(length));
  selection.axes.push_back(
      let("idx", splice("!$2 ? 0 : $0 < 0 ? $0 + $1 : $0", given, size(length), valid)));
  selection.valid += " && " + valid;
}

Kernel::Selection Kernel::select(const Node& node, size_t first, const Index& index,
                                 const Sizes& shape) {
  Selection selection{{}, "true"};
  for (size_t i = first; i < node.operands.size(); ++i) {
    const int64_t axis = node.integer("axis") + (i - first);
    const std::string given =
        element(node.operands[i], unbroadcast(index, shape, flow_.operand(node, i).shape));
    select_on_axis(selection, given, axis, flow_.operand(node, 0).shape[axis]);
  }
  return selection;
}

std::string Kernel::gather(const Node& node, const Index& index) {
  const Sizes& shape = flow_.result(node).shape;
  const size_t begin = node.integer("axis");
  const size_t end =
      begin + shape.size() + (node.operands.size() - 1) - flow_.operand(node, 0).rank();
  const Sizes common = part(shape, begin, end);
  const Selection selection = select(node, 1, ravel(part(index.axes, begin, end), common), common);
  return element_if(selection.valid, node.operands[0],
                    join(join(part(index.axes, 0, begin), selection.axes), part(index.axes, end)),
                    "0");
}

void plan_pointwise(Planner& planner, const Node& node) {
  const FlowTensor& result = planner.flow.result(node);
  Kernel kernel(planner, result.count());
  kernel.code("if (!live) return;");
  kernel.code("$[task] = $;", kernel.result(node),
              kernel.compute(node, kernel.unravel("task", result.shape)));
  kernel.launch();
}

void plan_copy(Planner& planner, int tensor, DType dtype, int buffer, const Size& enabled) {
  const FlowTensor& source = planner.flow.tensors[tensor];
  Kernel kernel(planner, source.count());
  kernel.code("if (!live) return;");
  const std::string value = kernel.element(tensor, kernel.unravel("task", source.shape));
  kernel.code("$[task] = $;", kernel.pointer(buffer, dtype), convert(source.dtype, dtype, value));
  kernel.launch(enabled);
}

View plan_dense_copy(Planner& planner, int tensor, DType dtype, const Size& enabled) {
  const Sizes& shape = planner.flow.tensors[tensor].shape;
  const int buffer = planner.add_scratch(dtype, product(shape) * enabled);
  plan_copy(planner, tensor, dtype, buffer, enabled);
  return {.dtype = dtype, .buffer = buffer, .shape = shape, .strides = dense_strides(shape)};
}

// A `concat` or a `sizes` with too many parts for one kernel's arguments.
void plan_parts(Planner& planner, const Node& node) {
  const FlowTensor& result = planner.flow.result(node);
  if (node.op == "sizes") {
    constexpr size_t kAtOnce = 64;
    const Sizes all = planner.flow.sizes_of(node, "values");
    for (size_t start = 0; start < all.size(); start += kAtOnce) {
      const Sizes values = part(all, start, start + kAtOnce);
      Kernel kernel(planner, values.size());
      const std::string value = convert(ffi::int64, result.dtype, pick(kernel, values, "task"));
      kernel.code("if (live) $[$ + task] = $;", kernel.result(node), kernel.argument(start), value);
      kernel.launch();
    }
    return;
  }
  const int64_t axis = node.integer("axis");
  // Parts of equal size are counted together, which keeps the sum short however many there are.
  std::map<Size, int64_t> before;
  for (const int operand : node.operands) {
    const FlowTensor& source = planner.flow.tensors[operand];
    Size start = 0;
    for (const auto& [extent, count] : before) start = start + extent * count;
    ++before[source.shape[axis]];
    Kernel kernel(planner, source.count());
    kernel.code("if (!live) return;");
    Index index = kernel.unravel("task", source.shape);
    const std::string value = kernel.element(operand, index);
    index.axes[axis] += " + (idx)" + kernel.argument(start);
    kernel.code("$ = $;", kernel.at(planner.storage(node.results[0]), result.dtype, index.axes),
                value);
    kernel.launch();
  }
}

}  // namespace tenon::gpu
