// Proves inequalities by bounds, and by replacing one atom at a time with what bounds it.
#include <algorithm>

#include "abstract/src/polynomial.h"

namespace tenon::abstract {

using namespace internal;

namespace {

// The search is exponential, so it gives up after this many steps.
constexpr int kProofSteps = 48;

// An expression seen as `rest + scale * atom`, where the sign of `scale` is known.
struct Occurrence {
  const Atom& atom;
  Dim rest;
  Dim scale;
  bool is_added;
};

class Prover {
 public:
  bool non_negative(const Dim& dim) {
    const Bounds bounds = bounds_of(dim);
    if (bounds.lower >= 0) return true;
    if (bounds.upper < 0 || summary_of(dim).depth == 0) return false;
    const std::vector<Occurrence> occurrences = occurrences_in(dim);
    // A split into cases loses nothing, so it goes first and its answer is final.
    for (const Occurrence& occurrence : occurrences) {
      if (needs_every_case(occurrence)) return every_case_holds(occurrence);
    }
    return std::any_of(occurrences.begin(), occurrences.end(),
                       [&](const Occurrence& occurrence) { return some_bound_holds(occurrence); });
  }

 private:
  static std::vector<Occurrence> occurrences_in(const Dim& dim) {
    std::vector<Occurrence> occurrences;
    for (const Term& term : Polynomial::of(dim)->terms) {
      for (size_t i = 0; i < term.factors.size() && occurrences.size() < kProofSteps; ++i) {
        if (term.factors[i]->kind == AtomKind::symbol) continue;
        Term scale = term;
        scale.factors.erase(scale.factors.begin() + i);
        if (bounds_of(scale.factors).lower < 0) continue;
        occurrences.push_back(
            {*term.factors[i], dim - sum_of({term}), sum_of({scale}), term.coefficient > 0});
      }
    }
    return occurrences;
  }

  static bool needs_every_case(const Occurrence& occurrence) {
    return occurrence.atom.kind == AtomKind::broadcast ||
           occurrence.atom.kind == (occurrence.is_added ? AtomKind::min : AtomKind::max);
  }

  bool step(const Dim& dim) { return --steps_left_ >= 0 && non_negative(dim); }

  bool holds_with(const Occurrence& occurrence, const Dim& replacement) {
    return steps_left_ > 0 && step(occurrence.rest + occurrence.scale * replacement);
  }

  bool every_case_holds(const Occurrence& occurrence) {
    const std::vector<Dim>& operands = occurrence.atom.operands;
    return std::all_of(operands.begin(), operands.end(),
                       [&](const Dim& operand) { return holds_with(occurrence, operand); });
  }

  bool some_bound_holds(const Occurrence& occurrence) {
    const std::vector<Dim>& operands = occurrence.atom.operands;
    if (occurrence.atom.kind == AtomKind::min || occurrence.atom.kind == AtomKind::max) {
      return std::any_of(operands.begin(), operands.end(),
                         [&](const Dim& operand) { return holds_with(occurrence, operand); });
    }
    const Dim& a = operands[0];
    const Dim& b = operands[1];
    if (occurrence.atom.kind == AtomKind::floor_div && b.constant()) {
      // b * (a / b) lies in [a - b + 1, a], and a multiple of b above -b is not negative.
      const Dim product = occurrence.is_added ? a - b + 1 : a;
      return step(b * occurrence.rest + occurrence.scale * product + b - 1);
    }
    if (occurrence.is_added || bounds_of(b).lower < 0) return false;
    return (bounds_of(a).lower >= 0 && holds_with(occurrence, a)) ||
           (occurrence.atom.kind == AtomKind::mod && holds_with(occurrence, b - 1));
  }

  int steps_left_ = kProofSteps;
};

// Whether a + gap <= b.
bool proves_gap(const Dim& a, const Dim& b, int gap) {
  if (a.is_unknown() || b.is_unknown()) return false;
  const Bounds left = bounds_of(a);
  const Bounds right = bounds_of(b);
  if (__int128{left.upper} + gap <= right.lower) return true;
  if (__int128{left.lower} + gap > right.upper) return false;
  try {
    return Prover().non_negative(b - a - gap);
  } catch (const Error&) {
    return false;  // The proof overflowed, which says nothing of a and b.
  }
}

}  // namespace

bool proves_less_equal(const Dim& a, const Dim& b) { return proves_gap(a, b, 0); }

bool proves_equal(const Dim& a, const Dim& b) {
  if (a == b) return !a.is_unknown();
  return proves_less_equal(a, b) && proves_less_equal(b, a);
}

bool proves_different(const Dim& a, const Dim& b) {
  return a != b && (proves_gap(a, b, 1) || proves_gap(b, a, 1));
}

}  // namespace tenon::abstract
