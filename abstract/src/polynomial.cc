#include "abstract/src/polynomial.h"

#include <algorithm>
#include <utility>

#include "abstract/src/checked.h"
#include "abstract/src/hash.h"

namespace tenon::abstract::internal {
namespace {

// These bound the stack and the time that any walk over an expression takes.
constexpr int kMaxDepth = 200;
constexpr int64_t kMaxParts = 100'000;

void absorb(Summary& whole, const Summary& part) {
  whole.hash = mix(whole.hash, part.hash);
  whole.parts += part.parts;
  whole.depth = std::max(whole.depth, part.depth);
  whole.has_signed_symbol |= part.has_signed_symbol;
  whole.may_divide_by_zero |= part.may_divide_by_zero;
  if (whole.parts > kMaxParts || whole.depth > kMaxDepth) {
    throw Error("a size expression is too complex: the limits are " + std::to_string(kMaxParts) +
                " parts and " + std::to_string(kMaxDepth) + " levels; fix some sizes to constants");
  }
}

template <class T, class Compare>
std::strong_ordering compare_lists(const std::vector<T>& a, const std::vector<T>& b,
                                   Compare compare_items) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                compare_items);
}

std::strong_ordering compare_monomials(const Monomial& a, const Monomial& b) {
  return compare_lists(a, b, [](const Factor& x, const Factor& y) { return compare(x, y); });
}

Dim from_atom(Atom atom) { return sum_of({{1, {std::make_shared<const Atom>(std::move(atom))}}}); }

}  // namespace

Dim Polynomial::wrap(Polynomial polynomial) {
  Dim dim;
  dim.polynomial_ = std::make_shared<const Polynomial>(std::move(polynomial));
  return dim;
}

std::strong_ordering compare(const Factor& a, const Factor& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == AtomKind::symbol) return a->name <=> b->name;
  return compare_lists(a->operands, b->operands,
                       [](const Dim& x, const Dim& y) { return compare(x, y); });
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const Polynomial* left = Polynomial::of(a);
  const Polynomial* right = Polynomial::of(b);
  if (!left && !right) return *a.constant() <=> *b.constant();
  if (!left || !right) return !left <=> !right;
  if (left == right) return std::strong_ordering::equal;
  return compare_lists(left->terms, right->terms, [](const Term& x, const Term& y) {
    const auto order = compare_monomials(x.factors, y.factors);
    return order != 0 ? order : x.coefficient <=> y.coefficient;
  });
}

Summary summary_of(const Dim& dim) {
  if (const Polynomial* polynomial = Polynomial::of(dim)) return polynomial->summary;
  const int64_t value = *dim.constant();
  return {.bounds = {value, value}, .hash = mix(0, value)};
}

std::vector<Term> terms_of(const Dim& dim) {
  if (const Polynomial* polynomial = Polynomial::of(dim)) return polynomial->terms;
  if (dim == 0) return {};
  return {{*dim.constant(), {}}};
}

Dim sum_of(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
    return compare_monomials(a.factors, b.factors) < 0;
  });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && compare_monomials(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.front().factors.empty()) return merged.front().coefficient;

  Summary summary{.bounds = bounds_of(merged)};
  for (const Term& term : merged) {
    summary.hash = mix(summary.hash, term.coefficient);
    for (const Factor& factor : term.factors) absorb(summary, factor->summary);
  }
  return Polynomial::wrap({std::move(merged), summary});
}

Dim make_symbol(std::string name, bool is_signed) {
  const Summary summary{.bounds = {is_signed ? INT64_MIN : 0, INT64_MAX},
                        .hash = std::hash<std::string>()(name),
                        .has_signed_symbol = is_signed};
  return from_atom({AtomKind::symbol, std::move(name), {}, summary});
}

Dim make_atom(AtomKind kind, std::vector<Dim> operands) {
  Summary summary{.bounds = bounds_of(kind, operands), .hash = static_cast<size_t>(kind)};
  if (summary.bounds.lower == summary.bounds.upper) return summary.bounds.lower;
  for (const Dim& operand : operands) absorb(summary, summary_of(operand));
  ++summary.depth;
  if (kind == AtomKind::floor_div || kind == AtomKind::mod) {
    const Bounds divisor = bounds_of(operands[1]);
    summary.may_divide_by_zero |= divisor.lower <= 0 && divisor.upper >= 0;
  }
  return from_atom({kind, {}, std::move(operands), summary});
}

const Atom* as_atom(const Dim& dim, AtomKind kind) {
  const Polynomial* polynomial = Polynomial::of(dim);
  if (!polynomial || polynomial->terms.size() != 1) return nullptr;
  const Term& term = polynomial->terms.front();
  const bool matches =
      term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->kind == kind;
  return matches ? term.factors[0].get() : nullptr;
}

}  // namespace tenon::abstract::internal
