#include "tenon/abstract/constraints.h"

#include <algorithm>
#include <optional>

#include "abstract/src/clashes.h"

namespace tenon::abstract {
namespace {

// Whether the relation is proved to hold, or proved not to.
std::optional<bool> decide(const Dim& left, Relation relation, const Dim& right) {
  if (relation == Relation::kLessEqual) {
    if (proves_less_equal(left, right)) return true;
    if (proves_less_equal(right, left) && proves_different(left, right)) return false;
    return std::nullopt;
  }
  const bool stretches = relation == Relation::kBroadcasts;
  if (proves_equal(left, right) || (stretches && left == 1)) return true;
  if (proves_different(left, right) && (!stretches || proves_different(left, 1))) return false;
  return std::nullopt;
}

Dim distance(const Dim& a, const Dim& b) { return max(a - b, b - a); }

Constraints::Equality as_equality(const Dim& left, Relation relation, const Dim& right) {
  if (relation == Relation::kEqual) return {left, right};
  if (relation == Relation::kLessEqual) return {max(left, right), right};
  return {min(distance(left, right), distance(left, 1)), 0};
}

// Unknown sizes have one form, but may differ.
bool is_same(const Constraints::Equality& a, const Constraints::Equality& b) {
  if (a.left.is_unknown() || a.right.is_unknown()) return false;
  return (a.left == b.left && a.right == b.right) || (a.left == b.right && a.right == b.left);
}

// The reason of any other relation has that relation in words already.
std::string describe(const Constraints::Equality& equality) {
  if (!internal::is_plain(equality)) return equality.reason;
  return equality.reason + ": " +
         describe_relation(equality.left.str(), Relation::kEqual, equality.right.str());
}

Constraints::Verdict add(std::vector<Constraints::Equality>& pending,
                         Constraints::Equality equality, const std::string& in_words) {
  std::string explanation;
  for (const Constraints::Equality* earlier : internal::find_clash(pending, equality)) {
    explanation += "\n  that clashes with " + describe(*earlier);
  }
  if (!explanation.empty()) return {Constraints::Verdict::kClashes, in_words + explanation};
  pending.push_back(std::move(equality));
  return {Constraints::Verdict::kAdded};
}

void throw_if_failed(const Constraints::Verdict& verdict, const std::string& reason) {
  if (!verdict.explanation.empty()) throw Error(reason + ": " + verdict.explanation);
}

}  // namespace

std::string describe_relation(std::string_view left, Relation relation, std::string_view right) {
  const std::string a(left), b(right);
  if (relation == Relation::kEqual) return a + " and " + b + " must be equal";
  if (relation == Relation::kLessEqual) return a + " must be at most " + b;
  return a + " must be 1 or " + b;
}

Constraints::Verdict Constraints::try_require(const Dim& left, Relation relation, const Dim& right,
                                              const std::string& reason) {
  const std::optional<bool> holds = decide(left, relation, right);
  if (holds == true) return {Verdict::kProved};
  if (holds == false) {
    return {Verdict::kRefuted, describe_relation(left.str(), relation, right.str())};
  }
  Equality equality = as_equality(left, relation, right);
  const auto repeats = [&](const Equality& earlier) { return is_same(earlier, equality); };
  if (std::ranges::any_of(pending_, repeats)) return {Verdict::kRepeated};
  const std::string in_words = describe_relation(left.str(), relation, right.str());
  equality.reason = relation == Relation::kEqual ? reason : reason + ": " + in_words;
  return add(pending_, std::move(equality), in_words);
}

void Constraints::require(const Dim& left, Relation relation, const Dim& right,
                          const std::string& reason) {
  throw_if_failed(try_require(left, relation, right, reason), reason);
}

void Constraints::require_equal(const Dim& left, const Dim& right, const std::string& reason) {
  require(left, Relation::kEqual, right, reason);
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
    const Dim gap = min(distance(x, y), min(distance(x, 1), distance(y, 1)));
    const std::string in_words = x.str() + " and " + y.str() + " must broadcast";
    throw_if_failed(add(pending_, {gap, 0, reason + ": " + in_words}, in_words), reason);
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
