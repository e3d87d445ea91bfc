#include "compiler/numpy/axes.h"

#include <algorithm>

#include "compiler/ops/rules.h"

namespace tenon::compiler::numpy {

Shape joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Shape with_size(Shape shape, int64_t axis, const Dim& size) {
  shape[normalise_axis(axis, std::ssize(shape))] = size;
  return shape;
}

Shape axes_of(Value x, int64_t first, int64_t last) {
  if (first < 0 || first > last || last > x.rank()) {
    fail("{} does not have the axes from {} up to {}", x.tensor().str(), first, last);
  }
  return {x.shape().begin() + first, x.shape().begin() + last};
}

Value with_shape(Value x, const Shape& shape, std::string_view what) {
  if (x.shape() == shape) return x;
  const std::string fault =
      fmt::format("{} must have the shape {}, but is {}", what, str(shape), x.tensor().str());
  if (x.rank() != std::ssize(shape)) fail("{}", fault);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder->require(x.dim(axis), Relation::kEqual, shape[axis], fault);
  }
  return reshape(x, shape);
}

Value positions(Builder& builder, const Dim& length, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[normalise_axis(axis, rank)] = length;
  return reshape(iota(builder, length), shape);
}

Values element_indices(Value indices, int64_t axis) {
  Values all;
  for (int i = 0; i < indices.rank(); ++i)
    all.push_back(positions(*indices.builder, indices.dim(i), i, indices.rank()));
  all[normalise_axis(axis, indices.rank())] = indices;
  return all;
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  require_rank(indices, x.rank(), "the indices");
  return gather(x, element_indices(indices, axis), 0);
}

Value take_along_axis(Value x, Value indices, int64_t axis) {
  if (indices.rank() != x.rank()) fail("take_along_axis: the ranks must be equal");
  Values all;
  for (int i = 0; i < x.rank(); ++i) all.push_back(positions(*x.builder, x.dim(i), i, x.rank()));
  all[normalise_axis(axis, x.rank())] = indices;
  return gather(x, all, 0);
}

Shape with_rest_filled(Value x, Shape target) {
  const auto rest = std::ranges::find(target, Dim(-1));
  if (rest == target.end()) return target;
  if (std::ranges::count(target, Dim(-1)) > 1) fail("reshape: only one size may be -1");
  *rest = 1;
  *rest = floor_div(element_count(x.shape()), element_count(target));
  return target;
}

}  // namespace tenon::compiler::numpy
