#include "backends/planning/sizes.h"

#include <algorithm>

namespace tenon::planning {
namespace {

using Rule = SizeTable::Rule;

// Stands for any symbol when sizes are compared.
constexpr double kUsualSymbol = 32;

[[noreturn]] void refuse_overflow() {
  throw ffi::Error("MemoryError", "the size of a tensor overflows 63 bits");
}

int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) refuse_overflow();
  return a;
}

int64_t compute(Rule rule, int64_t a, int64_t b) {
  switch (rule) {
    case Rule::kProduct:
      return checked_product(a, b);
    case Rule::kSum:
      if (__builtin_add_overflow(a, b, &a)) refuse_overflow();
      return a;
    case Rule::kMax:
      return std::max(a, b);
    case Rule::kMin:
      return std::min(a, b);
    case Rule::kCeilDiv:
      return a <= 0 || b <= 0 ? 0 : (a - 1) / b + 1;
    case Rule::kAtMost:
      return a <= b;
    default:
      return 1;
  }
}

double guess_result(Rule rule, double a, double b) {
  switch (rule) {
    case Rule::kSum:
      return a + b;
    case Rule::kMax:
      return std::max(a, b);
    case Rule::kMin:
      return std::min(a, b);
    case Rule::kCeilDiv:
      return a / std::max(b, 1.0);
    default:
      return 1;
  }
}

}  // namespace

double Size::guess() const {
  return static_cast<double>(factor_) * (is_constant() ? 1 : table_->variables_[variable_].guess);
}

int64_t Size::checked_at(const int64_t* variables) const {
  return checked_product(factor_, variables[variable_]);
}

SizeTable::SizeTable() : variables_{{.formula = {Rule::kOne}, .guess = 1}} {}

Size SizeTable::define(Formula formula, double guess) {
  const auto [found, is_new] = known_.emplace(formula, variables_.size());
  if (is_new) variables_.push_back({formula, guess});
  return {1, found->second, this};
}

Size SizeTable::of(plugins::Dim dim) {
  return dim.is_constant() ? dim.value : define({Rule::kSymbol, dim.symbol}, kUsualSymbol);
}

Shape SizeTable::of(std::span<const plugins::Dim> dims) {
  Shape shape;
  for (const plugins::Dim dim : dims) shape.push_back(of(dim));
  return shape;
}

// The guess falls from axis to axis, as in a dense tensor.
Size SizeTable::input_stride(int input, int axis) {
  return define({Rule::kInputStride, input, axis}, 64 - axis);
}

void SizeTable::collect_factors(int variable, std::vector<int>& factors) const {
  while (variables_[variable].formula.rule == Rule::kProduct) {
    const Formula& formula = variables_[variable].formula;
    factors.push_back(formula.b.variable_);
    variable = formula.a.variable_;
  }
  if (variable != 0) factors.push_back(variable);
}

// Factors are multiplied in one order, so that equal products are one variable.
Size SizeTable::multiply(Size a, Size b) {
  std::vector<int> factors;
  collect_factors(a.variable_, factors);
  collect_factors(b.variable_, factors);
  std::ranges::sort(factors);
  Size total(1, factors[0], this);
  for (const int variable : std::span(factors).subspan(1)) {
    const Size next(1, variable, this);
    total = define({Rule::kProduct, total, next}, total.guess() * next.guess());
  }
  return {checked_product(a.factor_, b.factor_), total.variable_, this};
}

Size SizeTable::combine(Rule rule, Size a, Size b) {
  if (a.is_constant() && b.is_constant()) return compute(rule, a.factor_, b.factor_);
  SizeTable& table = *(a.is_constant() ? b : a).table_;
  if (rule == Rule::kProduct) return table.multiply(a, b);
  if (rule == Rule::kSum || rule == Rule::kMax) {
    if (a == 0 || b == 0) return a == 0 ? b : a;
    if (a.variable_ == b.variable_)
      return {compute(rule, a.factor_, b.factor_), a.variable_, &table};
    if (b < a) std::swap(a, b);
  }
  if (rule == Rule::kCeilDiv && b.is_constant() && b.factor_ > 0 && a.factor_ % b.factor_ == 0) {
    return {a.factor_ / b.factor_, a.variable_, &table};
  }
  return table.define({rule, a, b}, guess_result(rule, a.guess(), b.guess()));
}

void SizeTable::evaluate(const plugins::Call& call, int64_t* variables) const {
  variables[0] = 1;
  for (size_t i = 1; i < variables_.size(); ++i) {
    const Formula& formula = variables_[i].formula;
    const int64_t a = formula.a.checked_at(variables), b = formula.b.checked_at(variables);
    if (formula.rule == Rule::kSymbol) {
      variables[i] = call.raw().symbols[a];
    } else if (formula.rule == Rule::kInputStride) {
      const DLTensor& input = call.input(static_cast<int>(a)).dl_tensor();
      variables[i] = input.shape[b] > 1 ? input.strides[b] : 0;
    } else {
      variables[i] = compute(formula.rule, a, b);
    }
  }
}

Size product(std::span<const Size> sizes) {
  Size total = 1;
  for (const Size size : sizes) total = total * size;
  return total;
}

}  // namespace tenon::planning
