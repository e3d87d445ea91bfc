#include "tenon/abstract/axes.h"

#include "tenon/abstract/lattice.h"
#include "tenon/abstract/queries.h"

namespace tenon::abstract {
namespace {

size_t position_of(int64_t axis, int64_t rank, const Value& leaf) {
  if (axis < -rank || axis >= rank) {
    throw Error("axis " + std::to_string(axis) + " is out of range for " + leaf.describe());
  }
  return axis < 0 ? axis + rank : axis;
}

void check_same_size(const std::string& name, const Dim& a, const Dim& b) {
  if (proves_different(a, b)) {
    throw Error("the axis \"" + name + "\" has both size " + a.str() + " and size " + b.str());
  }
}

}  // namespace

Value map_axis(const Value& value, int64_t axis, const std::string& name) {
  return map_leaves(value, [&](const Value& leaf) -> Value {
    const Tensor tensor = tensor_of(leaf);
    Shape shape = tensor.shape();
    Tensor::NamedAxes axes = tensor.named_axes();
    const size_t position = position_of(axis, shape.size(), leaf);
    if (!name.empty() && !axes.emplace(name, shape[position]).second) {
      throw Error(leaf.describe() + " already has an axis \"" + name + "\"; choose another name");
    }
    shape.erase(shape.begin() + position);
    return tensor.with_shape(std::move(shape)).with_named_axes(std::move(axes));
  });
}

Value unmap_axis(const Value& value, int64_t axis, const Dim& size, const std::string& name) {
  return map_leaves(value, [&](const Value& leaf) -> Value {
    const Tensor tensor = tensor_of(leaf);
    Shape shape = tensor.shape();
    Tensor::NamedAxes axes = tensor.named_axes();
    if (const auto named = axes.extract(name)) check_same_size(name, named.mapped(), size);
    shape.insert(shape.begin() + position_of(axis, shape.size() + 1, leaf), size);
    return tensor.with_shape(std::move(shape)).with_named_axes(std::move(axes));
  });
}

Tensor::NamedAxes named_axes(const Value& value) {
  Tensor::NamedAxes all;
  for (const Value& leaf : leaves(value)) {
    const Tensor tensor = tensor_of(leaf);
    for (const auto& [name, size] : tensor.named_axes()) {
      check_same_size(name, all.emplace(name, size).first->second, size);
    }
  }
  return all;
}

Value tangent_space(const Value& value) {
  return map_leaves(value, [](const Value& leaf) {
    return is_floating(dtype_of(leaf)) ? broaden(leaf) : Value(None{});
  });
}

}  // namespace tenon::abstract
