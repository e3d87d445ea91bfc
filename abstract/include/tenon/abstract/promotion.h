// The dtype in which an operation on two different dtypes is done.
#pragma once

#include "tenon/abstract/value.h"

namespace tenon::abstract {

struct Promoted {
  DType dtype;
  bool is_weak = false;

  bool operator==(const Promoted&) const = default;
};

// The least upper bound in this order, which is JAX's:
//
//   bool < weak integer < i8 < i16 < i32 < i64 < weak float < f16, bf16 < f32 < f64
//          weak integer < u8 < u16 < u32 < u64 < weak float,  u8 < i16,  u16 < i32,  u32 < i64
//
// So a literal never widens a tensor, and an integer never widens a float. Floats of under 16 bits
// lie just above weak float, and integers of under 8 just above weak integer, with nothing above
// them. Throws where there is no upper bound.
Promoted promote(Promoted a, Promoted b);

// The same for scalars, tensors and refs to them.
Promoted promote(const Value& a, const Value& b);

// Whether there are leaves and all of them are weak.
bool is_weak(const Value& value);

// Sets whether each leaf is weak.
Value with_weak(const Value& value, bool is_weak);

}  // namespace tenon::abstract
