// Interval arithmetic. Every monomial is clamped to 64 bits, since evaluation throws beyond them.
#include <algorithm>

#include "abstract/src/checked.h"
#include "abstract/src/polynomial.h"

namespace tenon::abstract::internal {
namespace {

using Wide = __int128;

int64_t clamp(Wide value) { return std::clamp<Wide>(value, INT64_MIN, INT64_MAX); }

Bounds product(Bounds a, Bounds b) {
  const auto [lower, upper] = std::minmax({Wide{a.lower} * b.lower, Wide{a.lower} * b.upper,
                                           Wide{a.upper} * b.lower, Wide{a.upper} * b.upper});
  return {clamp(lower), clamp(upper)};
}

Bounds quotient(Bounds a, Bounds b) {
  if (b.lower < 0 || b.upper == 0) return {};
  const int64_t least = std::max<int64_t>(b.lower, 1);
  return {checked_floor_div(a.lower, a.lower < 0 ? least : b.upper),
          checked_floor_div(a.upper, a.upper < 0 ? b.upper : least)};
}

Bounds remainder(Bounds a, Bounds b) {
  if (b.lower < 0 || b.upper == 0) return {};
  return {0, a.lower >= 0 ? std::min(a.upper, b.upper - 1) : b.upper - 1};
}

Bounds combine(AtomKind kind, Bounds a, Bounds b) {
  switch (kind) {
    case AtomKind::floor_div:
      return quotient(a, b);
    case AtomKind::mod:
      return remainder(a, b);
    case AtomKind::min:
      return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
    case AtomKind::max:
      return {std::max(a.lower, b.lower), std::max(a.upper, b.upper)};
    default:
      return {std::min(a.lower, b.lower), std::max(a.upper, b.upper)};
  }
}

}  // namespace

Bounds bounds_of(AtomKind kind, const std::vector<Dim>& operands) {
  Bounds result = bounds_of(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    result = combine(kind, result, bounds_of(operands[i]));
  }
  return result;
}

Bounds bounds_of(const Monomial& factors) {
  Bounds result{1, 1};
  for (const Factor& factor : factors) result = product(result, factor->summary.bounds);
  return result;
}

Bounds bounds_of(const std::vector<Term>& terms) {
  Wide lower = 0;
  Wide upper = 0;
  for (const Term& term : terms) {
    const Bounds bounds = bounds_of(term.factors);
    const Wide a = Wide{term.coefficient} * bounds.lower;
    const Wide b = Wide{term.coefficient} * bounds.upper;
    if (__builtin_add_overflow(lower, std::min(a, b), &lower) ||
        __builtin_add_overflow(upper, std::max(a, b), &upper)) {
      return {};
    }
  }
  return {clamp(lower), clamp(upper)};
}

}  // namespace tenon::abstract::internal
