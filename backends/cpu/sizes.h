// Sizes, strides and offsets that are planned once for every shape, and worked out at each call by
// one short straight program. So a new shape costs what an old one does.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "tenon/plugins/call.h"

namespace tenon::cpu {

// The host has checked only a region's inputs and outputs, not what lies between them.
[[noreturn]] void refuse_overflow();
inline int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) refuse_overflow();
  return a;
}

// A multiple of a variable. Variable 0 is always 1. Sizes that compare equal are equal at every
// call.
struct Size {
  constexpr Size(int64_t constant = 0) : factor(constant) {}
  constexpr Size(int64_t times, int of) : factor(times), variable(times == 0 ? 0 : of) {}

  bool is_constant() const { return variable == 0; }
  friend Size operator*(Size size, int64_t times) {
    return {checked_product(size.factor, times), size.variable};
  }
  friend auto operator<=>(const Size&, const Size&) = default;

  int64_t factor;
  int variable = 0;
};

using Shape = std::vector<Size>;

class Sizes {
 public:
  Sizes();

  Size of(plugins::Dim dim);
  Shape of(std::span<const plugins::Dim> dims);
  Size input_stride(int input, int axis);

  Size product(Size a, Size b);
  Size product(std::span<const Size> sizes);
  Size sum(Size a, Size b);
  Size max(Size a, Size b);
  Size round_up(Size size, int64_t multiple);
  // 0 if the extent turns out to be 1, and is broadcast; otherwise 1.
  Size advances(Size extent);

  // A plausible value, for choices that are right whatever it is.
  double guess(Size size) const {
    return static_cast<double>(size.factor) * variables_[size.variable].guess;
  }

  size_t count() const { return variables_.size(); }
  void evaluate(const plugins::Call& call, int64_t* values) const;

 private:
  enum class Rule { kOne, kSymbol, kInputStride, kProduct, kSum, kMax, kRoundUp, kAdvances };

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
  void collect_factors(int variable, std::vector<int>& factors) const;

  std::vector<Variable> variables_;
  std::map<Formula, int> known_;
};

}  // namespace tenon::cpu
