#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "abstract/src/checked.h"
#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

// Nested divisions merge only up to this divisor, far from overflow.
constexpr int64_t kMaxMergedDivisor = int64_t{1} << 30;

// A coefficient just below a greater divisor than this would overflow at everyday sizes.
constexpr int64_t kMaxPlainDivisor = int64_t{1} << 32;

uint64_t magnitude(int64_t value) { return value < 0 ? -static_cast<uint64_t>(value) : value; }

std::optional<Term> divide_term(const Term& a, const Term& b) {
  if (checked_mod(a.coefficient, b.coefficient) != 0 ||
      !std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                     factor_precedes)) {
    return std::nullopt;
  }
  Term quotient{checked_floor_div(a.coefficient, b.coefficient), {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), factor_precedes);
  return quotient;
}

// Long division. It ends because each step lowers the leading term in a monomial order.
std::optional<Dim> divide_exactly(Dim a, const Dim& b) {
  const Term leading = terms_of(b).front();
  Dim quotient;
  while (a != 0) {
    const std::optional<Term> term = divide_term(terms_of(a).front(), leading);
    if (!term) return std::nullopt;
    const Dim step = sum_of({*term});
    quotient += step;
    a -= step * b;
  }
  return quotient;
}

// The greatest term that divides every term of both.
Dim common_factor(const Dim& a, const Dim& b) {
  uint64_t coefficient = 0;
  Monomial factors = terms_of(b).front().factors;
  for (const Dim& dim : {a, b}) {
    for (const Term& term : terms_of(dim)) {
      coefficient = std::gcd(coefficient, magnitude(term.coefficient));
      Monomial shared;
      std::set_intersection(factors.begin(), factors.end(), term.factors.begin(),
                            term.factors.end(), std::back_inserter(shared), factor_precedes);
      factors = std::move(shared);
    }
  }
  return sum_of({{static_cast<int64_t>(coefficient), std::move(factors)}});
}

// a = quotient * divisor + remainder, with the remainder's coefficients in [0, divisor).
struct Split {
  Dim quotient;
  Dim remainder;
};

Split split(const Dim& a, int64_t divisor) {
  std::vector<Term> quotient = terms_of(a);
  std::vector<Term> remainder = quotient;
  for (Term& term : quotient) term.coefficient = checked_floor_div(term.coefficient, divisor);
  for (Term& term : remainder) term.coefficient = checked_mod(term.coefficient, divisor);
  return {sum_of(std::move(quotient)), sum_of(std::move(remainder))};
}

// The same with the remainder's coefficients as near to zero as they can be.
Split split_evenly(const Dim& a, int64_t divisor) {
  std::vector<Term> quotient = terms_of(a);
  std::vector<Term> remainder = quotient;
  for (size_t i = 0; i < quotient.size(); ++i) {
    const int64_t rest = checked_mod(remainder[i].coefficient, divisor);
    const bool rounds_up = rest > divisor / 2;
    quotient[i].coefficient = checked_floor_div(quotient[i].coefficient, divisor) + rounds_up;
    remainder[i].coefficient = rounds_up ? rest - divisor : rest;
  }
  return {sum_of(std::move(quotient)), sum_of(std::move(remainder))};
}

// (x / k + rest) / divisor is (x + k*rest) / (k*divisor), so a stack of strides stays flat.
std::optional<Dim> merge_nested_division(const Dim& a, int64_t divisor) {
  if (summary_of(a).has_signed_symbol) return std::nullopt;
  for (const Term& term : terms_of(a)) {
    const Dim part = sum_of({term});
    const Atom* inner = as_atom(part, AtomKind::floor_div);
    const int64_t k = inner ? inner->operands[1].constant().value_or(0) : 0;
    if (k > 0 && k <= kMaxMergedDivisor / divisor) {
      return floor_div(inner->operands[0] + k * (a - part), k * divisor);
    }
  }
  return std::nullopt;
}

Dim divide_by_huge(const Dim& a, int64_t divisor) {
  const auto [quotient, remainder] = split_evenly(a, divisor);
  return quotient + make_atom(AtomKind::floor_div, {remainder, divisor});
}

Dim divide_by_positive(const Dim& a, int64_t divisor) {
  if (divisor > kMaxPlainDivisor) return divide_by_huge(a, divisor);
  const auto [quotient, remainder] = split(a, divisor);
  if (remainder.constant()) return quotient;
  int64_t shared = divisor;
  for (const Term& term : terms_of(remainder)) {
    if (!term.factors.empty()) shared = std::gcd(shared, term.coefficient);
  }
  if (shared > 1) return quotient + floor_div(split(remainder, shared).quotient, divisor / shared);
  if (auto merged = merge_nested_division(remainder, divisor)) return quotient + *merged;
  return quotient + make_atom(AtomKind::floor_div, {remainder, divisor});
}

bool is_proper_remainder(const Dim& a, const Dim& b) {
  return proves_less_equal(0, a) && proves_less_equal(a, b) && proves_different(a, b);
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  const std::optional<int64_t> divisor = b.constant();
  if (divisor) check_divisor(*divisor);
  if (divisor && a.constant()) return checked_floor_div(*a.constant(), *divisor);
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (divisor) return *divisor > 0 ? divide_by_positive(a, *divisor) : floor_div(-a, -b);
  if (auto quotient = divide_exactly(a, b)) return *quotient;
  if (const Dim shared = common_factor(a, b); shared != 1) {
    return floor_div(*divide_exactly(a, shared), *divide_exactly(b, shared));
  }
  return is_proper_remainder(a, b) ? 0 : make_atom(AtomKind::floor_div, {a, b});
}

Dim mod(const Dim& a, const Dim& b) {
  const std::optional<int64_t> divisor = b.constant();
  if (divisor) check_divisor(*divisor);
  if (divisor && a.constant()) return checked_mod(*a.constant(), *divisor);
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (divisor && *divisor < 0) return -mod(-a, -b);
  if (!divisor && divide_exactly(a, b)) return 0;
  Dim reduced = a;
  if (divisor)
    reduced = (*divisor > kMaxPlainDivisor ? split_evenly : split)(a, *divisor).remainder;
  if (divisor && reduced.constant()) return checked_mod(*reduced.constant(), *divisor);
  return is_proper_remainder(reduced, b) ? reduced : make_atom(AtomKind::mod, {reduced, b});
}

}  // namespace tenon::abstract
