#include "tenon/abstract/promotion.h"

#include <algorithm>

#include "tenon/abstract/kinds.h"
#include "tenon/abstract/queries.h"

namespace tenon::abstract {
namespace {

int category(DType dtype) { return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

bool is_narrow_integer(Promoted type) {
  return !type.is_weak && is_integer(type.dtype) && type.dtype.bits < 8;
}

[[noreturn]] void refuse(Promoted a, Promoted b) {
  throw Error(std::string(name(a.dtype)) + " and " + std::string(name(b.dtype)) +
              " have no common type; convert one of them");
}

Promoted promote_floats(DType a, DType b) {
  if (a.bits < 16 || b.bits < 16) refuse({a}, {b});
  return {a.bits == b.bits ? float32 : a.bits > b.bits ? a : b};
}

Promoted promote_integers(DType a, DType b) {
  if (a.bits < 8 || b.bits < 8) refuse({a}, {b});
  if (is_signed(a) == is_signed(b)) return {a.bits > b.bits ? a : b};
  if (is_signed(b)) std::swap(a, b);
  if (b == uint64) return {float64, true};
  return {DType(kDLInt, std::max<uint8_t>(a.bits, 2 * b.bits))};
}

}  // namespace

Promoted promote(Promoted a, Promoted b) {
  if (category(a.dtype) != category(b.dtype)) {
    if (category(a.dtype) > category(b.dtype)) std::swap(a, b);
    if (is_narrow_integer(a)) refuse(a, b);
    return b;
  }
  if (a.is_weak != b.is_weak) return a.is_weak ? b : a;
  if (a.dtype == b.dtype) return a;
  if (a.is_weak) return {is_floating(a.dtype) ? float64 : int64, true};
  return is_floating(a.dtype) ? promote_floats(a.dtype, b.dtype)
                              : promote_integers(a.dtype, b.dtype);
}

Promoted promote(const Value& a, const Value& b) {
  const Tensor left = tensor_of(a);
  const Tensor right = tensor_of(b);
  return promote(Promoted{left.dtype(), left.is_weak()}, Promoted{right.dtype(), right.is_weak()});
}

bool is_weak(const Value& value) {
  const std::vector<Value> all = leaves(value);
  return !all.empty() && std::all_of(all.begin(), all.end(),
                                     [](const Value& leaf) { return tensor_of(leaf).is_weak(); });
}

Value with_weak(const Value& value, bool is_weak) {
  return map_leaves(value, [&](const Value& leaf) -> Value {
    if (const Scalar* scalar = leaf.get_if<Scalar>()) {
      return Scalar{scalar->dtype, scalar->constant, is_weak};
    }
    return leaf.as<Tensor>().with_weak(is_weak);
  });
}

}  // namespace tenon::abstract
