// Some rows of a product, such as the last position of a decoder's logits, are computed alone.
#include "compiler/passes/independence.h"
#include "compiler/passes/patterns.h"

namespace tenon::compiler {
namespace {

// Steps such as a bias or a cap that may lie between the product and the choice of its rows.
constexpr int kFurthestProduct = 8;

// Takes the chosen positions on an axis, which stays.
using TakeRows = std::function<Value(Value x, int axis)>;

// Nothing unless the node that makes x can make only some of these positions.
std::optional<SourceAxes> sources_of_rows(Value x, int axis, const Uses& uses) {
  const Node* const node = x.producer();
  if (!node || node->results.size() != 1 || node->op->form == Form::kHost || !uses.once(x))
    return std::nullopt;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node->operands.size(); ++i) shapes.push_back(x.operand(i).shape());
  std::optional<SourceAxes> axes = source_axes(*node, shapes, x.shape(), axis);
  const bool is_regrouped = axes && is_a(x, kReshape) && shapes[0][axes->front()] != x.dim(axis);
  return is_regrouped ? std::nullopt : axes;
}

// The rows of x, or nothing if that would spare no product any work.
Value rows_of_product(Value x, int axis, const TakeRows& take, const Uses& uses, int depth) {
  if (depth == kFurthestProduct) return {};
  const std::optional<SourceAxes> axes = sources_of_rows(x, axis, uses);
  if (!axes) return {};
  const Node& node = *x.producer();
  const bool is_product = node.op->name().starts_with("matmul");

  Values operands(axes->size());
  bool spares = is_product;
  for (size_t i = 0; i < operands.size() && !is_product; ++i) {
    if ((*axes)[i] == kNoAxis) continue;
    operands[i] = rows_of_product(x.operand(i), (*axes)[i], take, uses, depth + 1);
    spares |= !!operands[i];
  }
  if (!spares) return {};

  Dim count;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int source = (*axes)[i];
    if (!operands[i]) operands[i] = source == kNoAxis ? x.operand(i) : take(x.operand(i), source);
    if (source != kNoAxis) count = operands[i].dim(source);
  }
  Attributes attributes = node.attributes;
  for (Attribute& attribute : attributes) {
    if (attribute.name == "shape") std::get<Shape>(attribute.value)[axis] = count;
  }
  return x.builder->apply(*node.op, operands, attributes);
}

Value sliced_early(Value x, const Uses& uses) {
  const Value whole = x.operand(0);
  const Attributes& slice = x.producer()->attributes;
  std::vector<int> cut;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != whole.dim(axis) || slice.dims("steps")[axis] != 1) cut.push_back(axis);
  }
  if (cut.size() != 1) return {};
  const int rows = cut[0];
  const auto take = [&](Value operand, int axis) {
    return slice_axis(operand, axis, slice.dims("starts")[rows], x.dim(rows),
                      slice.dims("steps")[rows]);
  };
  return rows_of_product(whole, rows, take, uses, 0);
}

Value gathered_early(Value x, const Uses& uses) {
  if (x.producer()->operands.size() != 2 || element_count(x.operand(1).shape()) != 1) return {};
  const auto take = [&](Value operand, int axis) {
    return gather(operand, {reshape(x.operand(1), {1})}, axis);
  };
  const auto axis = static_cast<int>(x.producer()->attributes.integer("axis"));
  const Value row = rows_of_product(x.operand(0), axis, take, uses, 0);
  return row ? reshape(row, x.shape()) : row;
}

}  // namespace

Value without_unused_rows(Value x, const Uses& uses) {
  if (is_a(x, kSlice)) return sliced_early(x, uses);
  return is_a(x, kGather) ? gathered_early(x, uses) : Value();
}

}  // namespace tenon::compiler
