#include "tenon/abstract/dim.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "abstract/src/checked.h"
#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

constexpr size_t kMaxProductTerms = 100'000;

void collect_symbols(const Dim& dim, std::set<std::string>& names) {
  if (dim.constant()) return;
  for (const Term& term : Polynomial::of(dim)->terms) {
    for (const Factor& factor : term.factors) {
      if (factor->kind == AtomKind::symbol) names.insert(factor->name);
      for (const Dim& operand : factor->operands) collect_symbols(operand, names);
    }
  }
}

Dim apply(AtomKind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case AtomKind::floor_div:
      return floor_div(a, b);
    case AtomKind::mod:
      return mod(a, b);
    case AtomKind::min:
      return min(a, b);
    case AtomKind::max:
      return max(a, b);
    default:
      return broadcast(a, b);
  }
}

Dim substitute_factor(const Factor& factor, const std::map<std::string, Dim>& values) {
  if (factor->kind == AtomKind::symbol) {
    const auto found = values.find(factor->name);
    return found != values.end() ? found->second : sum_of({{1, {factor}}});
  }
  Dim result = factor->operands[0].substitute(values);
  for (size_t i = 1; i < factor->operands.size(); ++i) {
    result = apply(factor->kind, result, factor->operands[i].substitute(values));
  }
  return result;
}

}  // namespace

Dim Dim::symbol(std::string name) { return make_symbol(std::move(name), false); }
Dim Dim::integer(std::string name) { return make_symbol(std::move(name), true); }
Dim Dim::unknown() { return Polynomial::wrap({}); }

bool Dim::is_unknown() const { return polynomial_ && polynomial_->terms.empty(); }

std::optional<std::string> Dim::as_symbol() const {
  const Atom* atom = as_atom(*this, AtomKind::symbol);
  return atom ? std::optional(atom->name) : std::nullopt;
}

std::vector<std::string> Dim::symbols() const {
  std::set<std::string> names;
  collect_symbols(*this, names);
  return {names.begin(), names.end()};
}

Dim Dim::substitute(const std::map<std::string, Dim>& values) const {
  if (!polynomial_ || is_unknown() || values.empty()) return *this;
  Dim sum;
  for (const Term& term : polynomial_->terms) {
    Dim product = term.coefficient;
    for (const Factor& factor : term.factors) product *= substitute_factor(factor, values);
    sum += product;
  }
  return sum;
}

int64_t Dim::part_count() const { return summary_of(*this).parts; }
bool Dim::may_divide_by_zero() const { return summary_of(*this).may_divide_by_zero; }

size_t Dim::hash() const { return summary_of(*this).hash; }

bool operator==(const Dim& a, const Dim& b) {
  if (a.polynomial_ == b.polynomial_) return a.value_ == b.value_;
  return a.polynomial_ && b.polynomial_ && a.hash() == b.hash() && compare(a, b) == 0;
}

Dim& Dim::operator+=(const Dim& other) { return *this = *this + other; }
Dim& Dim::operator-=(const Dim& other) { return *this = *this - other; }
Dim& Dim::operator*=(const Dim& other) { return *this = *this * other; }

Dim operator+(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant()) return checked_add(*a.constant(), *b.constant());
  if (b == 0 || a.is_unknown()) return a;
  if (a == 0 || b.is_unknown()) return b;
  std::vector<Term> terms = terms_of(a);
  for (Term& term : terms_of(b)) terms.push_back(std::move(term));
  return sum_of(std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant()) return checked_subtract(*a.constant(), *b.constant());
  return a + -b;
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.constant() && b.constant()) return checked_multiply(*a.constant(), *b.constant());
  if (a == 0 || b == 0) return 0;
  if (b == 1 || a.is_unknown()) return a;
  if (a == 1 || b.is_unknown()) return b;
  const std::vector<Term> left = terms_of(a);
  const std::vector<Term> right = terms_of(b);
  if (left.size() * right.size() > kMaxProductTerms) {
    throw Error("a product of sizes is too complex; fix some sizes to constants");
  }
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{checked_multiply(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), factor_precedes);
    }
  }
  return sum_of(std::move(terms));
}

Dim element_count(const Shape& shape) {
  // An empty tensor has no elements, however large its other sizes are.
  if (std::find(shape.begin(), shape.end(), Dim(0)) != shape.end()) return 0;
  Dim count = 1;
  for (const Dim& dim : shape) count *= dim;
  return count;
}

}  // namespace tenon::abstract
