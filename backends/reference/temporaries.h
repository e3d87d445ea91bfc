#pragma once

#include <algorithm>
#include <array>

#include "backends/reference/elements.h"
#include "backends/reference/kernels.h"

namespace tenon::reference {

// A tensor of each shape. They lie in the workspace, where the session's budget counts them, so a
// kernel asks only once.
template <class Element, class... Shapes>
std::array<ffi::Tensor, sizeof...(Shapes)> temporaries(const KernelCall& call,
                                                       const Shapes&... shapes) {
  const auto count = [](const Integers& shape) {
    uint64_t elements = 1;
    for (const int64_t size : shape) elements *= size;
    return elements;
  };
  auto* next = static_cast<Element*>(call.host_workspace((count(shapes) + ...) * sizeof(Element)));
  const auto take = [&](const Integers& shape) {
    Element* const first = std::exchange(next, next + count(shape));
    return ffi::Tensor::wrap(ffi::dtype_of<Element>, shape, first, std::shared_ptr<const void>());
  };
  return {take(shapes)...};
}

template <class Element>
ffi::Tensor filled(const KernelCall& call, const Integers& shape, Element value) {
  const ffi::Tensor tensor = temporaries<Element>(call, shape)[0];
  std::ranges::fill(tensor.values<Element>(), value);
  return tensor;
}

}  // namespace tenon::reference
