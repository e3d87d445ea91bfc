// Operators that rearrange all elements of a tensor.
#include <algorithm>

#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/formulas.h"

namespace tenon::formats::onnx {
namespace {

// A size computed from other sizes is taken literally; only one read from data may be 0 or -1.
bool may_be_a_code(const Dim& size) { return size.as_symbol() && !proves_less_equal(0, size); }

// In the target, -1 is what remains and, unless `allow_zero`, 0 is the size that x has there.
Shape reshaped(Value x, const Shape& target, bool allow_zero) {
  Shape shape, is_rest;
  Dim known = 1, rests = 0;
  for (const Dim& given : target) {
    const int axis = static_cast<int>(shape.size());
    Dim size = given, rest = 0;
    if (given.constant() || may_be_a_code(given)) {
      x.builder->require(-1, Relation::kLessEqual, given, "a size is negative");
      rest = is_negative(given);
      size = max(given, 0);
      if (!allow_zero && (axis < x.rank() || given == 0))
        size += is_negative(max(given, -given) - 1) * x.dim(axis);
    }
    known *= rest == 0 ? size : max(size, rest);
    rests += rest;
    shape.push_back(size);
    is_rest.push_back(rest);
  }
  if (rests == 0) return shape;
  x.builder->require(rests, Relation::kLessEqual, 1, "only one size may be -1");
  if (known == 0 && rests.constant())
    fail("cannot infer the -1 in {}, since another size is 0", str(target));
  const Dim remaining =
      floor_div(element_count(x.shape()), rests.constant() ? known : max(known, 1));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_rest[axis] == 1) shape[axis] = remaining;
    if (!is_rest[axis].constant()) shape[axis] = max(shape[axis], is_rest[axis] * remaining);
  }
  return shape;
}

Value reshape_node(const Node& node) {
  const Shape target = node.opset < 5 ? as_dims(node.integers("shape")) : node.sizes(1);
  return reshape(node[0], reshaped(node[0], target, node.integer("allowzero", 0)));
}

Value flatten(const Node& node) { return as_matrix(node[0], node.integer("axis", 1)); }

Value squeeze_node(const Node& node) {
  const Value x = node[0];
  Integers axes = node.known_list("axes", 1).value_or(Integers());
  if (!axes.empty()) return squeeze(x, axes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!proves_different(x.dim(axis), 1) && node.known_size(x.dim(axis)) == 1)
      axes.push_back(axis);
  }
  return squeeze(x, axes);
}

Value unsqueeze_node(const Node& node) {
  return unsqueeze(node[0], node.opset < 13 ? node.integers("axes") : node.known_integers(1));
}

Value transpose_node(const Node& node) {
  Integers reversed = range(node[0].rank());
  std::ranges::reverse(reversed);
  return transpose(node[0], node.integers("perm", reversed));
}

Value expand(const Node& node) {
  const Shape given = node.sizes(1);
  for (const Dim& size : given)
    node.builder.require(0, Relation::kLessEqual, size, "a size is negative");
  return broadcast(node[0], broadcast_shapes(node.builder, node[0].shape(), given));
}

Value tile(const Node& node) {
  const Value x = node[0];
  if (node.has(2)) fail("the input axis, of opset 1, is not supported");
  const Shape repeats = node.sizes(1);
  if (std::ssize(repeats) != x.rank())
    fail("{} cannot be repeated {} times", x.tensor().str(), str(repeats));
  Shape single, repeated, merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      single.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    merged.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(broadcast(reshape(x, single), repeated), merged);
}

Value concat_node(const Node& node) {
  Values parts;
  for (size_t i = 0; i < node.inputs().size(); ++i) parts.push_back(node[i]);
  return concat(parts, node.opset < 4 ? node.integer("axis", 1) : node.integer("axis"));
}

Dim block_size(const Node& node) {
  require_rank(node[0], 4, "the input");
  if (node.integer("blocksize") < 1) fail("blocksize must be positive");
  return node.integer("blocksize");
}

Value depth_to_space(const Node& node) {
  const Value x = node[0];
  const Dim block = block_size(node);
  const Dim &batch = x.dim(0), &height = x.dim(2), &width = x.dim(3);
  const Dim channels = floor_div(x.dim(1), block * block);
  const Value blocks = node.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? transpose(reshape(x, {batch, block, block, channels, height, width}),
                                       {0, 3, 4, 1, 5, 2})
                           : transpose(reshape(x, {batch, channels, block, block, height, width}),
                                       {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {batch, channels, height * block, width * block});
}

Value space_to_depth(const Node& node) {
  const Value x = node[0];
  const Dim block = block_size(node), height = floor_div(x.dim(2), block),
            width = floor_div(x.dim(3), block);
  const Value blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  const Integers order = node.choice("mode", {"DCR", "CRD"}) == "DCR" ? Integers{0, 3, 5, 1, 2, 4}
                                                                      : Integers{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {x.dim(0), x.dim(1) * block * block, height, width});
}

constexpr Operator kLayout[] = {
    {"Concat", concat_node},
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Reshape", reshape_node},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", squeeze_node},
    {"Tile", tile},
    {"Transpose", transpose_node},
    {"Unsqueeze", unsqueeze_node},
};

}  // namespace

Family layout_operators() { return kLayout; }

}  // namespace tenon::formats::onnx
