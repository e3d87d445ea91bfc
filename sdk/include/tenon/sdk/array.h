// The tensors of a function that is being traced, and how to index them.
#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tenon/sdk/types.h"

namespace tenon {

namespace internal {
class Trace;
}

struct Index;
using Indices = std::vector<Index>;

// Stands for a tensor inside `jit` or `trace`, and is of no use once that has returned. Immutable.
//
// A plain number or a size is weak: it takes the dtype of the other operand, and on its own is a
// float32 or an int64. A Tensor becomes a constant.
class Array {
 public:
  Array() = default;
  template <class T>
  requires std::is_arithmetic_v<T> Array(T number) : contents_(static_cast<Literal<T>>(number)) {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(int64_t)) {
      if (number > INT64_MAX) throw Error("OverflowError", "a plain integer must fit an int64");
    }
  }
  Array(const Dim& size) : contents_(size) {}
  Array(const Tensor& tensor);

  // Ref-qualified, so that `x[0] = 1`, which could change nothing, does not compile.
  Array(const Array&) = default;
  Array& operator=(const Array&) & = default;

  DType dtype() const;
  size_t rank() const { return shape().size(); }
  // Sizes are symbolic, so one compilation serves them all.
  Shape shape() const;
  Dim dim(int64_t axis) const;

  // NumPy's x[i] and x[i, j]: x[-1], x[{Slice{1}, new_axis}], x[{ellipsis, positions}].
  Array operator[](const Index& index) const;
  Array operator[](const Indices& indices) const;

 private:
  friend class internal::Trace;

  template <class T>
  using Literal = std::conditional_t<std::is_same_v<T, bool>, bool,
                                     std::conditional_t<std::is_integral_v<T>, int64_t, double>>;
  struct Traced {
    uint64_t trace;
    int32_t id;
    bool is_weak;
  };

  std::variant<std::monostate, bool, int64_t, double, Dim, Traced> contents_;
};

using Arrays = std::vector<Array>;
using NamedArrays = std::map<std::string, Array>;

// start:stop:step, as in Python.
struct Slice {
  std::optional<Dim> start, stop;
  int64_t step = 1;
};
inline constexpr struct Ellipsis {
} ellipsis;
inline constexpr struct NewAxis {
} new_axis;

struct Index {
  template <std::integral T>
  Index(T position) : choice(Dim(position)) {}
  Index(Dim position) : choice(std::move(position)) {}
  Index(Slice slice) : choice(std::move(slice)) {}
  Index(Ellipsis) : choice(Ellipsis()) {}
  Index(NewAxis) : choice(NewAxis()) {}
  Index(Array positions) : choice(std::move(positions)) {}  // Integers, or a mask of bools.

  std::variant<Dim, Slice, Ellipsis, NewAxis, Array> choice;
};

// The number that a size has in this call. `jit` then compiles again for a call in which it
// differs.
int64_t value_of(const Dim& size);

// An integer scalar as a size, which the program reads when it runs.
Dim as_size(const Array& scalar);

}  // namespace tenon
