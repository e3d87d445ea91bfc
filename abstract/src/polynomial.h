// The canonical form behind Dim: a sum of products of atoms, with integer coefficients.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tenon/abstract/dim.h"

namespace tenon::abstract::internal {

// Both ends are included.
struct Bounds {
  int64_t lower = INT64_MIN;
  int64_t upper = INT64_MAX;
};

// Facts about an expression, worked out once when it is made.
struct Summary {
  Bounds bounds;
  size_t hash = 0;
  int64_t parts = 1;
  int depth = 0;
  // Symbols of either sign often hold INT64_MAX for "to the end", so nothing may be added to them.
  bool has_signed_symbol = false;
  bool may_divide_by_zero = false;
};

enum class AtomKind { symbol, floor_div, mod, min, max, broadcast };

// What a polynomial cannot express. The operands of min, max and broadcast are sorted and distinct.
struct Atom {
  AtomKind kind;
  std::string name;
  std::vector<Dim> operands;
  Summary summary;
};

using Factor = std::shared_ptr<const Atom>;
using Monomial = std::vector<Factor>;  // Sorted; a power repeats its factor.

struct Term {
  int64_t coefficient;
  Monomial factors;  // Empty in the constant term.
};

// Terms are in graded lexicographic order, so the constant comes last. None is zero.
// The unknown Dim is the only polynomial with no terms.
struct Polynomial {
  std::vector<Term> terms;
  Summary summary;

  static const Polynomial* of(const Dim& dim) { return dim.polynomial_.get(); }
  static Dim wrap(Polynomial polynomial);
};

std::strong_ordering compare(const Dim& a, const Dim& b);
std::strong_ordering compare(const Factor& a, const Factor& b);

inline bool factor_precedes(const Factor& a, const Factor& b) { return compare(a, b) < 0; }

Summary summary_of(const Dim& dim);
inline Bounds bounds_of(const Dim& dim) { return summary_of(dim).bounds; }

std::vector<Term> terms_of(const Dim& dim);

// Sorts the terms and merges like ones.
Dim sum_of(std::vector<Term> terms);

Dim make_symbol(std::string name, bool is_signed);

// Makes the atom as given, unless its bounds leave it only one value.
Dim make_atom(AtomKind kind, std::vector<Dim> operands);

// The atom, if the whole expression is one of that kind.
const Atom* as_atom(const Dim& dim, AtomKind kind);

Bounds bounds_of(AtomKind kind, const std::vector<Dim>& operands);
Bounds bounds_of(const Monomial& factors);
Bounds bounds_of(const std::vector<Term>& terms);

}  // namespace tenon::abstract::internal
