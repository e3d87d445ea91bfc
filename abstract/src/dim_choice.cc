// min, max and broadcast: the operations whose result is one of their operands.
#include <algorithm>
#include <utility>

#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

// An offset moves inside a min or max only up to this size, far from overflow.
constexpr int64_t kMaxMovedOffset = int64_t{1} << 30;

std::vector<Dim> operands_of(AtomKind kind, const Dim& dim) {
  const Atom* atom = as_atom(dim, kind);
  return atom ? atom->operands : std::vector{dim};
}

// Also sees max(a, b) + 1 as max(a + 1, b + 1), so that a chain of slices stays flat.
std::vector<Dim> candidates_of(AtomKind kind, const Dim& dim) {
  const std::vector<Term> terms = terms_of(dim);
  if (terms.size() != 2 || !terms[1].factors.empty() || summary_of(dim).has_signed_symbol) {
    return operands_of(kind, dim);
  }
  const int64_t offset = terms[1].coefficient;
  if (offset < -kMaxMovedOffset || offset > kMaxMovedOffset) return {dim};
  std::vector<Dim> candidates = operands_of(kind, dim - offset);
  for (Dim& candidate : candidates) candidate += offset;
  return candidates;
}

std::vector<Dim> sorted_union(std::vector<Dim> a, const std::vector<Dim>& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::sort(a.begin(), a.end(), [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
  a.erase(std::unique(a.begin(), a.end()), a.end());
  return a;
}

// Drops each operand that `is_redundant(operand, others)`, and makes an atom of the rest.
template <class Predicate>
Dim choice_of(AtomKind kind, std::vector<Dim> operands, Predicate is_redundant) {
  for (size_t i = operands.size(); i-- > 0;) {
    Dim operand = operands[i];
    operands.erase(operands.begin() + i);
    if (!is_redundant(operand, operands)) operands.insert(operands.begin() + i, std::move(operand));
  }
  return operands.size() == 1 ? operands[0] : make_atom(kind, std::move(operands));
}

Dim extremum(AtomKind kind, const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  const auto beats = [kind](const Dim& x, const Dim& y) {
    return kind == AtomKind::min ? proves_less_equal(x, y) : proves_less_equal(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  return choice_of(kind, sorted_union(candidates_of(kind, a), candidates_of(kind, b)),
                   [&](const Dim& operand, const std::vector<Dim>& others) {
                     return std::any_of(others.begin(), others.end(),
                                        [&](const Dim& other) { return beats(other, operand); });
                   });
}

// min(a, c) with c >= 2 is 1 only when a is, so wherever the two broadcast, they give a.
bool is_capped_copy(const Dim& operand, const std::vector<Dim>& others) {
  const Atom* atom = as_atom(operand, AtomKind::min);
  if (!atom || atom->operands.back().constant().value_or(0) < 2) return false;
  const Dim& cap = atom->operands.back();
  if (std::any_of(others.begin(), others.end(),
                  [&](const Dim& other) { return min(other, cap) == operand; })) {
    return true;
  }
  const std::vector<Dim> parts = operands_of(AtomKind::broadcast, atom->operands[0]);
  return atom->operands.size() == 2 && sorted_union(parts, others) == others;
}

}  // namespace

Dim min(const Dim& a, const Dim& b) { return extremum(AtomKind::min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extremum(AtomKind::max, a, b); }

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.constant() && b.constant()) {
    throw Error("cannot broadcast sizes " + a.str() + " and " + b.str() +
                ": they must be equal, or one of them 1");
  }
  if (a.constant() || b.constant()) return a.constant() ? a : b;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  constexpr AtomKind kind = AtomKind::broadcast;
  return choice_of(kind, sorted_union(operands_of(kind, a), operands_of(kind, b)), is_capped_copy);
}

}  // namespace tenon::abstract
