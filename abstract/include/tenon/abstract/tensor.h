#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/abstract/dim.h"
#include "tenon/abstract/dtype.h"

namespace tenon::abstract {

// What is known of a tensor before it exists. Immutable; a copy shares its data.
class Tensor {
 public:
  using NamedAxes = std::map<std::string, Dim>;

  // The most elements that a tensor tracks.
  static constexpr size_t kMaxElements = 64;

  // Throws if a size is a negative constant.
  Tensor(DType dtype, Shape shape);

  DType dtype() const { return data_->dtype; }
  const Shape& shape() const { return data_->shape; }
  size_t rank() const { return data_->shape.size(); }

  // The elements of a small integer or bool tensor, row by row. Some may be unknown, never all.
  const std::optional<std::vector<Dim>>& elements() const { return data_->elements; }

  // Whether this is a literal, whose dtype gives way to the other operand's. See promotion.h.
  bool is_weak() const { return data_->is_weak; }

  // The sizes of the axes that have a name and no position. See axes.h.
  const NamedAxes& named_axes() const { return data_->named_axes; }

  // Whether the dtype is integer or bool, and the shape is constant and small enough.
  bool can_track_elements() const;

  // Has no effect unless `can_track_elements()`. Throws if the count does not fit the shape.
  Tensor with_elements(std::vector<Dim> elements) const;
  Tensor without_elements() const;

  // These two forget the elements.
  Tensor with_dtype(DType dtype) const;
  Tensor with_shape(Shape shape) const;

  Tensor with_weak(bool is_weak = true) const;
  Tensor with_named_axes(NamedAxes axes) const;

  // Such as `f32[batch, 384]`. Elements are not shown; `Value::str` shows them.
  std::string str() const;

  size_t hash() const;
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  struct Data {
    DType dtype;
    Shape shape;
    std::optional<std::vector<Dim>> elements;
    bool is_weak = false;
    NamedAxes named_axes;

    bool operator==(const Data&) const = default;
  };

  explicit Tensor(Data data);

  std::shared_ptr<const Data> data_;
};

}  // namespace tenon::abstract
