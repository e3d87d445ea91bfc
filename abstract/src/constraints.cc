#include "tenon/abstract/constraints.h"

#include <algorithm>

namespace tenon::abstract {

void Constraints::require_equal(const Dim& left, const Dim& right, const std::string& reason) {
  if (proves_different(left, right)) {
    throw Error(reason + ": " + left.str() + " and " + right.str() + " must be equal");
  }
  if (!proves_equal(left, right)) pending_.push_back({left, right, reason});
}

Shape Constraints::broadcast(const Shape& a, const Shape& b, const std::string& reason) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : 1;
    const Dim y = back <= b.size() ? b[b.size() - back] : 1;
    if (proves_different(x, y) && proves_different(x, 1) && proves_different(y, 1)) {
      throw Error(reason + ": cannot broadcast " + str(a) + " with " + str(b));
    }
    result[result.size() - back] = abstract::broadcast(x, y);
    if (x == 1 || y == 1 || proves_equal(x, y)) continue;
    // Zero exactly when the sizes are equal or one of them is 1.
    const auto distance = [](const Dim& p, const Dim& q) { return max(p - q, q - p); };
    pending_.push_back({min(distance(x, y), min(distance(x, 1), distance(y, 1))), 0,
                        reason + ": " + x.str() + " and " + y.str() + " must broadcast"});
  }
  return result;
}

void Constraints::check(const std::map<std::string, Dim>& symbol_values) const {
  for (const Equality& equality : pending_) {
    const Dim left = equality.left.substitute(symbol_values);
    const Dim right = equality.right.substitute(symbol_values);
    if (!proves_equal(left, right)) {
      throw Error(equality.reason + ": " + equality.left.str() + " is " + left.str() +
                  ", and must be " + right.str());
    }
  }
}

}  // namespace tenon::abstract
