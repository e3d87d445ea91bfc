#include "tenon/abstract/tensor.h"

#include <algorithm>
#include <utility>

#include "abstract/src/hash.h"

namespace tenon::abstract {

using internal::mix;

Tensor::Tensor(DType dtype, Shape shape) : Tensor(Data{dtype, std::move(shape)}) {}

Tensor::Tensor(Data data) : data_(std::make_shared<const Data>(std::move(data))) {
  for (const Dim& dim : shape()) {
    if (dim.constant().value_or(0) < 0) throw Error(str() + " has a negative size");
  }
}

bool Tensor::can_track_elements() const {
  if (!is_integer(dtype()) && dtype() != boolean) return false;
  constexpr int64_t too_many = kMaxElements + 1;
  int64_t count = 1;
  for (const Dim& dim : shape()) {
    if (!dim.constant()) return false;
    count = std::min(count * std::min(*dim.constant(), too_many), too_many);
  }
  return count < too_many;
}

Tensor Tensor::with_elements(std::vector<Dim> elements) const {
  if (!can_track_elements()) return *this;
  if (element_count(shape()) != static_cast<int64_t>(elements.size())) {
    throw Error(str() + " cannot hold " + std::to_string(elements.size()) + " elements");
  }
  const auto is_unknown = [](const Dim& element) { return element.is_unknown(); };
  if (!elements.empty() && std::all_of(elements.begin(), elements.end(), is_unknown)) {
    return without_elements();
  }
  return Tensor(Data{dtype(), shape(), std::move(elements), is_weak(), named_axes()});
}

Tensor Tensor::without_elements() const { return elements() ? with_dtype(dtype()) : *this; }

Tensor Tensor::with_dtype(DType dtype) const {
  return Tensor(Data{dtype, shape(), std::nullopt, is_weak(), named_axes()});
}

Tensor Tensor::with_shape(Shape shape) const {
  return Tensor(Data{dtype(), std::move(shape), std::nullopt, is_weak(), named_axes()});
}

Tensor Tensor::with_weak(bool is_weak) const {
  if (is_weak == data_->is_weak) return *this;
  return Tensor(Data{dtype(), shape(), elements(), is_weak, named_axes()});
}

Tensor Tensor::with_named_axes(NamedAxes axes) const {
  return Tensor(Data{dtype(), shape(), elements(), is_weak(), std::move(axes)});
}

std::string Tensor::str() const {
  std::string text =
      (is_weak() ? "weak " : "") + std::string(name(dtype())) + abstract::str(shape());
  const char* separator = "{";
  for (const auto& [axis, size] : named_axes()) {
    text += std::exchange(separator, ", ") + axis + ": " + size.str();
  }
  return named_axes().empty() ? text : text + '}';
}

size_t Tensor::hash() const {
  size_t hash = mix(internal::hash_of(dtype()), is_weak());
  for (const Dim& dim : shape()) hash = mix(hash, dim.hash());
  if (elements()) {
    for (const Dim& element : *elements()) hash = mix(hash, ~element.hash());
  }
  for (const auto& [axis, size] : named_axes()) {
    hash = mix(mix(hash, std::hash<std::string>()(axis)), size.hash());
  }
  return hash;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.data_ == b.data_ || *a.data_ == *b.data_;
}

}  // namespace tenon::abstract
