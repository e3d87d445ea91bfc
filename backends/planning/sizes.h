// Sizes, strides and offsets that are planned once for every shape, and worked out at each call by
// one short straight program. So a new shape costs what an old one does.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "tenon/plugins/call.h"

namespace tenon::planning {

class SizeTable;

// A multiple of one of a table's variables, of which variable 0 is always 1. Sizes that compare
// equal are equal at every call; others may be at some. Arithmetic adds variables to the table, so
// it is only for planning, and throws a MemoryError if a constant overflows.
class Size {
 public:
  constexpr Size(int64_t constant = 0) : factor_(constant) {}

  bool is_constant() const { return variable_ == 0; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(factor_) : std::nullopt;
  }
  // A plausible value, for choices that are right whatever it is.
  double guess() const;
  // Its value in a call, given what SizeTable::evaluate wrote.
  int64_t at(const int64_t* variables) const { return factor_ * variables[variable_]; }
  // The same for a size that nothing has checked, such as that of a workspace.
  int64_t checked_at(const int64_t* variables) const;

  friend bool operator==(Size a, Size b) { return (a <=> b) == 0; }
  // An arbitrary order, for maps.
  friend std::strong_ordering operator<=>(Size a, Size b) {
    return std::pair(a.variable_, a.factor_) <=> std::pair(b.variable_, b.factor_);
  }

 private:
  friend class SizeTable;
  Size(int64_t factor, int variable, SizeTable* table)
      : factor_(factor), variable_(factor == 0 ? 0 : variable), table_(table) {}

  int64_t factor_;
  int variable_ = 0;
  SizeTable* table_ = nullptr;
};

using Shape = std::vector<Size>;

// The variables of one region. Its sizes point to it, so it does not move.
class SizeTable {
 public:
  enum class Rule { kOne, kSymbol, kInputStride, kProduct, kSum, kMax, kMin, kCeilDiv, kAtMost };

  SizeTable();
  SizeTable(const SizeTable&) = delete;
  SizeTable& operator=(const SizeTable&) = delete;

  Size of(plugins::Dim dim);
  Shape of(std::span<const plugins::Dim> dims);
  // In elements. It is zero along an axis that is never stepped, whose own stride may be anything.
  Size input_stride(int input, int axis);

  // What the operators below call.
  static Size combine(Rule rule, Size a, Size b);

  size_t count() const { return variables_.size(); }
  // Writes `count()` values. The host has checked only a region's inputs and outputs, so this
  // throws a MemoryError if a size between them overflows.
  void evaluate(const plugins::Call& call, int64_t* variables) const;

 private:
  friend class Size;

  struct Formula {
    Rule rule;
    Size a, b;
    friend auto operator<=>(const Formula&, const Formula&) = default;
  };
  struct Variable {
    Formula formula;
    double guess;
  };

  Size define(Formula formula, double guess);
  Size multiply(Size a, Size b);
  void collect_factors(int variable, std::vector<int>& factors) const;

  std::vector<Variable> variables_;
  std::map<Formula, int> known_;
};

inline Size operator*(Size a, Size b) {
  return SizeTable::combine(SizeTable::Rule::kProduct, a, b);
}
inline Size operator+(Size a, Size b) { return SizeTable::combine(SizeTable::Rule::kSum, a, b); }
inline Size operator-(Size a, Size b) { return a + b * -1; }
// For sizes that are not negative.
inline Size max(Size a, Size b) { return SizeTable::combine(SizeTable::Rule::kMax, a, b); }
inline Size min(Size a, Size b) { return SizeTable::combine(SizeTable::Rule::kMin, a, b); }
// Zero unless both are positive.
inline Size ceil_div(Size a, Size b) { return SizeTable::combine(SizeTable::Rule::kCeilDiv, a, b); }
inline Size aligned(Size size, int64_t multiple) { return ceil_div(size, multiple) * multiple; }
// 1 if a <= b, and else 0.
inline Size at_most(Size a, Size b) { return SizeTable::combine(SizeTable::Rule::kAtMost, a, b); }
Size product(std::span<const Size> sizes);

}  // namespace tenon::planning
