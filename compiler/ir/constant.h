#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "tenon/abstract/dtype.h"

namespace tenon::compiler {

using Integers = std::vector<int64_t>;

// A dense, immutable tensor that is known at compile time.
struct Constant {
  abstract::DType dtype;
  Integers shape;
  std::shared_ptr<const void> data;  // Possibly unaligned.
  bool mapped = false;  // Lies in a read-only file mapping, so its pages can be dropped and reread.

  static Constant copy_of(abstract::DType dtype, Integers shape, const void* elements);
  // Wraps each value into an integer or bool dtype.
  static Constant of_integers(abstract::DType dtype, Integers shape, const Integers& values);

  int64_t size() const;
  std::string_view bytes() const;
  // The elements of an integer or bool tensor.
  Integers integers() const;
};

}  // namespace tenon::compiler
