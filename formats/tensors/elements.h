// Reading and writing single elements of any dtype, for code where speed matters little.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "tenon/ffi/dtype.h"

namespace tenon::formats {

// Holds an element of every real dtype exactly.
using Scalar = std::variant<bool, int64_t, uint64_t, double>;

struct ElementCodec {
  ffi::DType dtype;
  Scalar (*load)(const void* element);
  // Rounds to a floating type. Returns false if the value overflows it, or if an integer type or
  // bool cannot hold it exactly.
  bool (*store)(const Scalar& value, void* element);
};

// Throws ffi::Error for a dtype whose elements are not real numbers.
const ElementCodec& codec_for(ffi::DType dtype);

// Exact, in the fewest digits.
std::string to_string(const Scalar& value);

}  // namespace tenon::formats
